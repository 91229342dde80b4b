"""The default model, for scoring on a CPU: compiled loops and NumPy, with no torch.

The torch modules define the model, and are what training and a GPU run. They take some hundreds
of operations however small the batch, and torch alone takes half a gigabyte. Tests hold the two
forms to the same columns and the same scores.
"""

from sdgad_core.scoring.cpu.model import CompiledModel

__all__ = ["CompiledModel"]
