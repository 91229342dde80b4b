"""The models as the scorer's stage sees them, free of torch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.bundle.manifest import Manifest
from sdgad_core.events.batch import Batch
from sdgad_core.monitoring.drift import Drift
from sdgad_core.monitoring.expectations import Expectations
from sdgad_core.reasons import Cause


class LoadedModel(NamedTuple):
    """It takes batches of the layout that it was loaded for, or of any later one."""

    version: str
    threshold: float
    score: Callable[[Batch], NDArray[np.float64]]
    explain: Callable[[Batch], list[list[Cause]]]
    score_unmonitored: Callable[[Batch], NDArray[np.float64]]  # `score`, unseen by `drift`
    device: str = "cpu"
    manifest: Manifest | None = None
    drift: Drift | None = None
    expectations: Expectations | None = None
    widths: tuple[int, int, int] = (0, 0, 0)  # of that layout

    @property
    def is_quick(self) -> bool:
        """Whether compiled loops score with it, in microseconds and with no device to wait for."""
        encoder = self.manifest.architecture.encoder if self.manifest else None
        return (encoder, self.device) == ("compact", "cpu")


class LiveModels(NamedTuple):
    """It is replaced whole, so a batch meets one live model and one shadow."""

    live: LoadedModel
    shadow: LoadedModel | None = None
