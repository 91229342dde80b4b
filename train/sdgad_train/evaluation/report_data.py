"""What a report is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.bundle.manifest import Manifest
from sdgad_schemas.messages.events import Reason
from sdgad_train.evaluation.precision_recall import AlertCounts

TOP_ALERTS = 20  # that a report has room for


class TopAlert(NamedTuple):
    """An alert in the user's own words."""

    id: str
    src: str
    dst: str
    time: int  # microseconds since 1970
    score: float
    label: float  # 1, 0, or NaN for unknown
    reasons: Sequence[Reason]


@dataclass(frozen=True, kw_only=True)
class ReportData:
    """A model on a test part of at least one event. Any label may be unknown, even all."""

    manifest: Manifest
    times: NDArray[np.int64]  # [N], microseconds since 1970
    scores: NDArray[np.float64]  # [N]
    labels: NDArray[np.float32]  # [N]: 1, 0, or NaN for unknown
    alerts: Sequence[TopAlert]  # the TOP_ALERTS highest of the flagged events
    declined: int = 0  # payments in the whole file that were stopped, and have no label
    name: str = ""  # of the events' file

    @cached_property
    def classes(self) -> dict[str, NDArray[np.bool_]]:
        """Which events have each label, by the name that the page and its style sheet use."""
        labels = self.labels
        return {"anomalous": labels == 1, "normal": labels == 0, "unlabelled": np.isnan(labels)}

    @cached_property
    def counts(self) -> AlertCounts:
        """At the model's own threshold."""
        return AlertCounts.at(self.manifest.threshold, self.scores, self.labels)
