"""Results for each kind of anomaly, each against all normal events."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats
from sdgad_core.decision import is_flagged
from sdgad_train.evaluation.metrics import Labels
from sdgad_train.evaluation.precision_recall import AlertCounts


@dataclass(frozen=True)
class KindResult:
    value: str  # empty where the field is
    positives: int
    auroc: float
    ap: float
    f1: float
    recall: float


def break_down(
    scores: Floats, labels: Labels, values: NDArray[np.object_], threshold: float
) -> list[KindResult]:
    """`values` has an item for each anomaly. The commonest kind comes first."""
    normal = np.sort(scores[labels == 0])
    false_alerts = int(np.sum(is_flagged(normal, threshold)))
    groups: dict[str, list[float]] = {}
    for value, score in zip(values, scores[labels == 1], strict=True):
        groups.setdefault(value, []).append(score)
    kinds = [
        _measure(value, np.sort(group), normal, threshold, false_alerts)
        for value, group in groups.items()
    ]
    return sorted(kinds, key=lambda kind: (-kind.positives, kind.value))


def _measure(
    value: str, anomalous: Floats, normal: Floats, threshold: float, false_alerts: int
) -> KindResult:
    """From sorted scores, so that the normal ones are sorted once however many kinds there are."""
    below, not_above = normal.searchsorted(anomalous), normal.searchsorted(anomalous, "right")
    found = len(anomalous) - anomalous.searchsorted(anomalous)
    caught = int(np.sum(is_flagged(anomalous, threshold)))
    events, alerts = len(anomalous) + len(normal), caught + false_alerts
    counts = AlertCounts(events, events, len(anomalous), alerts, alerts, caught)
    return KindResult(
        value=value,
        positives=len(anomalous),
        auroc=float(np.mean(below + not_above) / (2 * len(normal))),
        ap=float(np.mean(found / (found + len(normal) - below))),
        f1=float(counts.f1),
        recall=float(counts.recall),
    )
