"""`sdgad demo`: the real roles and `serve`, on an embedded broker."""
