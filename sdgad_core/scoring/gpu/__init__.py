"""Scoring on a GPU: raw records up in one copy, a recorded graph, and scores down in another."""

from sdgad_core.scoring.gpu.runner import Runner

__all__ = ["Runner"]
