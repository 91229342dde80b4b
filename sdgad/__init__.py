"""Train, load and score SDGAD models on pandas DataFrames, as the `sdgad` command does on files."""

from sdgad.model import Error, Model, load, train

__all__ = ["Error", "Model", "load", "train"]
