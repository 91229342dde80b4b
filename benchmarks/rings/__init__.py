"""GDSA on static graphs, and the sweep on planted rings. docs/design/rings.md has the results."""
