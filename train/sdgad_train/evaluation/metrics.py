"""How well scores find anomalies."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats, Mask
from sdgad_core.decision import is_flagged
from sdgad_train.evaluation.precision_recall import AlertCounts

Labels = NDArray[np.float32]  # 1, 0, NaN for unknown or, between, an estimated chance of 1

UNLIKELIEST, SUREST = 1e-6, 0.99  # of chances: an estimate never passes for a label

_STEADY_ANOMALIES = 200


@dataclass(frozen=True)
class Evaluation:
    """`events`, `alerts` and `alert_rate` count unlabelled events too; the rest do not."""

    auroc: float
    ap: float
    f1: float
    precision: float
    recall: float
    alert_rate: float
    threshold: float
    events: int
    labelled: int
    positives: int
    alerts: int


class ValidationScore(NamedTuple):
    """What models are chosen by."""

    auroc: float
    ap: float
    anomalies: int

    @property
    def total(self) -> float:
        """AP is what an alert queue feels, but among few anomalies one lucky hit decides it."""
        return self.auroc + self.ap * self.anomalies / (self.anomalies + _STEADY_ANOMALIES)


def estimated(labels: Labels) -> Mask:
    return (labels > 0) & (labels < 1)


def measure(
    scores: Floats, labels: Labels, threshold: float, weights: Floats | None = None
) -> Evaluation:
    """Needs both classes. `weights` says how many events each stands for, in a sample."""
    weights = np.ones(len(scores)) if weights is None else weights
    counts = AlertCounts.of(is_flagged(scores, threshold), labels, lambda rows: weights[rows].sum())
    return Evaluation(*ranking_quality(scores, labels, weights), **counts.figures(threshold))


def ranking_quality(
    scores: Floats, labels: Labels, weights: Floats | None = None
) -> tuple[float, float]:
    """AUROC and AP of the labelled. An estimated label counts in both classes, by its chance."""
    from sklearn.metrics import average_precision_score, roc_auc_score  # slow to load

    weights = np.ones(len(scores)) if weights is None else weights
    weights = np.concatenate([weights * labels, weights * (1 - labels)])
    kept = np.flatnonzero(weights > 0)
    scores, weights, anomalous = scores[kept % len(scores)], weights[kept], kept < len(scores)
    return (
        float(roc_auc_score(anomalous, scores, sample_weight=weights)),
        float(average_precision_score(anomalous, scores, sample_weight=weights)),
    )
