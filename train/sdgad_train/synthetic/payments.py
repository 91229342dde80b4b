"""The simulation's arrays, and its units of time."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
