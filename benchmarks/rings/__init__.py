"""GDSA on static graphs, and the sweep on planted rings. docs/rings.md has the results."""
