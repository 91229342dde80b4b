"""A site's topics: naming, creating, checking, tailing and replaying into them."""
