"""Temporal neighborhoods: the one implementation behind training, files and the stream."""

from sdgad_core.state.memory import MemoryGraph

__all__ = ["MemoryGraph"]
