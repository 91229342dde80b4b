"""Precision, recall, F1 and alert rate, of a threshold or of any other rule that flags events."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.decision import is_flagged

Count = Any  # a number, or an array with one for each threshold or each period


class AlertCounts(NamedTuple):
    """A figure that the labels cannot give is NaN."""

    events: Count
    labelled: Count
    positives: Count
    alerts: Count
    judged: Count  # alerts that have a label
    caught: Count  # alerts that are anomalies

    @classmethod
    def of(
        cls,
        flagged: NDArray[np.bool_],
        labels: NDArray[np.float32],
        count: Callable[[NDArray[np.bool_]], Count] = np.count_nonzero,
    ) -> "AlertCounts":
        """`count` is given a mask of events, and may weigh them or group them."""
        masks = np.ones(len(labels), bool), ~np.isnan(labels), labels == 1
        return cls(*map(count, masks), *(count(mask & flagged) for mask in masks))

    @classmethod
    def at(
        cls, threshold: float, scores: NDArray[np.float64], labels: NDArray[np.float32]
    ) -> "AlertCounts":
        return cls.of(is_flagged(scores, threshold), labels)

    @property
    def has_both_classes(self) -> bool:
        """With one class of labels, precision would be 0 or 1 at every threshold."""
        return bool(0 < np.sum(self.positives) < np.sum(self.labelled))

    @property
    def precision(self) -> Count:
        return _share(self.caught, self.judged * self.has_both_classes)

    @property
    def recall(self) -> Count:
        return _share(self.caught, self.positives)

    @property
    def f1(self) -> Count:
        return _share(2 * self.caught, (self.judged + self.positives) * self.has_both_classes)

    @property
    def alert_rate(self) -> Count:
        return _share(self.alerts, self.events)

    def figures(self, threshold: float) -> dict[str, Any]:
        """As a manifest and `evaluate` name them. What the labels cannot give is left out."""
        shares = {name: getattr(self, name) for name in ("f1", "precision", "recall", "alert_rate")}
        if self.has_both_classes and not self.judged:
            shares["precision"] = 0
        figures = {name: float(share) for name, share in shares.items() if not np.isnan(share)}
        counts = "events", "labelled", "positives", "alerts"
        return figures | {"threshold": threshold} | {n: round(getattr(self, n)) for n in counts}


def _share(part: Count, whole: Count) -> Count:
    return part / np.where(whole, whole, np.nan)
