"""Temporal neighborhoods: the one implementation behind training, files and the stream."""

from sdgad_core.state.advance import Advanced, MemoryGraph, advance

__all__ = ["Advanced", "MemoryGraph", "advance"]
