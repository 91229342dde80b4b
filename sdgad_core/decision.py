"""From scores to what is done about them: the one rule of backtests, files and the stream."""

import numpy as np
from numpy.typing import NDArray


def decide(
    scores: NDArray[np.float64], threshold: float | NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Which events are flagged. A score that equals the threshold is."""
    return scores >= threshold
