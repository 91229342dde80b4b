"""`sdgad serve`: decisions over HTTP, from a copy of the state and the payments that it lacks."""
