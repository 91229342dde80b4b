"""A site's lag and problems, for `status` and for `/metrics`."""
