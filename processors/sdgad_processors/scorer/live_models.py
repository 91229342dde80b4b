"""The models as the scorer's stage sees them, free of torch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.batch import Batch
from sdgad_core.monitoring.drift import Drift
from sdgad_core.reasons import Cause

if TYPE_CHECKING:
    from sdgad_core.monitoring.expectations import Expectations  # which loads numba


class Watch(NamedTuple):
    drift: Drift  # of what `LoadedModel.score` has seen
    features: tuple[str, ...]
    alert_rate: float  # on the part that the model was tuned on


class LoadedModel(NamedTuple):
    version: str
    threshold: float
    score: Callable[[Batch], NDArray[np.float64]]
    explain: Callable[[Batch], list[list[Cause]]]
    try_out: Callable[[Batch], NDArray[np.float64]]  # `score`, unseen by the watch
    device: str = "cpu"
    watch: Watch | None = None
    tuned_until: int | None = None  # the time of the newest event that it learnt from
    expectations: "Expectations | None" = None


class LiveModels(NamedTuple):
    """It is replaced whole, so a batch meets one live model and one shadow."""

    live: LoadedModel
    shadow: LoadedModel | None = None
