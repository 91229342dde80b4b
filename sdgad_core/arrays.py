"""The names of the array types that every package uses, and one operation that NumPy lacks."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Hashes = NDArray[np.int64]
Mask = NDArray[np.bool_]


def ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every number in these ranges: which range each is of, and the numbers themselves."""
    owners = np.repeat(np.arange(len(starts)), stops - starts)
    return owners, np.arange(len(owners)) + (stops - np.cumsum(stops - starts))[owners]
