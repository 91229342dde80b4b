"""Standardises columns by what training saw."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PIECES = 2

# A flag that is almost never set would otherwise be magnified without limit.
_MIN_DEVIATION = 0.3


class Scaling(NamedTuple):
    """Each column is cut at its median into two pieces, and each piece is held to its range.

    With the cut, one layer can weigh low and high values differently, as a tree does. The range
    matters because lifetime counts and ages grow for ever, and a column that was constant has
    untrained weights. Neither may carry a score off to where the network has never been.
    """

    ends: NDArray[np.float32]  # [PIECES + 1, columns, roles, 1]
    mean: NDArray[np.float32]  # [PIECES, columns, roles, 1]
    deviation: NDArray[np.float32]

    @classmethod
    def fit(cls, values: NDArray[np.float32]) -> "Scaling":
        """Of [columns, roles, N]. Payers and payees may be unlike, so each has its own."""
        ends = np.stack([np.sort(column)[:, [0, column.shape[-1] // 2, -1]] for column in values])
        ends = np.moveaxis(ends, -1, 0)[..., None].copy()
        pieces = values.clip(ends[:-1], ends[1:])
        deviation = np.stack([piece.std(-1, keepdims=True) for piece in pieces])
        return cls(ends, pieces.mean(-1, keepdims=True), deviation.clip(_MIN_DEVIATION))

    def __call__(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """From [columns, roles, N] to [PIECES * columns, roles, N]."""
        pieces = values.clip(self.ends[:-1], self.ends[1:])
        pieces -= self.mean
        pieces /= self.deviation
        return pieces.reshape(-1, *values.shape[1:])
