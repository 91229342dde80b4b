"""What a threshold does in a trial. A figure that the labels cannot give is `None`."""

from typing import NamedTuple

import numpy as np

from sdgad_core.decision import decide
from sdgad_train.evaluation.report_data import ReportData


class OperatingPoint(NamedTuple):
    threshold: float
    alerts: int
    alert_rate: float
    judged: int  # alerts that have a label
    caught: int
    precision: float | None
    recall: float | None
    f1: float | None

    @classmethod
    def at(cls, threshold: float, trial: ReportData) -> "OperatingPoint":
        flagged = trial.labels[decide(trial.scores, threshold)]
        judged, caught = int(np.sum(~np.isnan(flagged))), int(np.sum(flagged == 1))
        return cls(
            threshold,
            alerts=len(flagged),
            alert_rate=len(flagged) / len(trial.scores),
            judged=judged,
            caught=caught,
            # With one class of labels, precision would be 0 or 1 at every threshold.
            precision=caught / judged if judged and trial.has_both_classes else None,
            recall=caught / trial.anomalies if trial.anomalies else None,
            f1=2 * caught / (judged + trial.anomalies) if trial.has_both_classes else None,
        )
