"""The names of the array types that every package uses."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Hashes = NDArray[np.int64]
Mask = NDArray[np.bool_]
