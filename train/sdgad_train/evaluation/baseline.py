"""The model beside the score that the user has today: the same events, the same budget."""

from dataclasses import dataclass

import numpy as np

from sdgad_core.decision import decide
from sdgad_schemas.errors import UserError
from sdgad_train.evaluation.metrics import Floats, Labels, ranking_quality


@dataclass(frozen=True)
class BaselineComparison:
    """Counts of anomalies are expectations, since ties in the baseline share the last alerts."""

    field: str
    events: int  # that have a baseline score; no other figure counts the rest
    positives: int
    missing: int
    missing_positives: int
    auroc: float
    ap: float
    model_auroc: float
    model_ap: float
    alerts: int  # that the model raises, and the baseline may
    tied: int  # events at the baseline's cut, where not all of them fit in the budget
    both: float
    only_model: float
    only_baseline: float
    neither: float


def compare(
    field: str, ours: Floats, theirs: Floats, labels: Labels, threshold: float
) -> BaselineComparison:
    """An event that the baseline has not scored counts for neither side."""
    _require_comparable(field, theirs, labels)
    scored = ~np.isnan(theirs)
    left_out = labels[~scored]
    ours, theirs, labels = ours[scored], theirs[scored], labels[scored]
    known, positive, flagged = ~np.isnan(labels), labels == 1, decide(ours, threshold)
    weights = np.ones(known.sum())
    auroc, ap = ranking_quality(theirs[known], labels[known], weights)
    model_auroc, model_ap = ranking_quality(ours[known], labels[known], weights)
    chances = _alert_chances(theirs, int(flagged.sum()))
    caught, missed = chances[positive & flagged], chances[positive & ~flagged]
    return BaselineComparison(
        field=field,
        events=len(labels),
        positives=int(positive.sum()),
        missing=len(left_out),
        missing_positives=int(np.sum(left_out == 1)),
        auroc=auroc,
        ap=ap,
        model_auroc=model_auroc,
        model_ap=model_ap,
        alerts=int(flagged.sum()),
        tied=int(np.sum((chances > 0) & (chances < 1))),
        both=float(np.sum(caught)),
        only_model=float(np.sum(1 - caught)),
        only_baseline=float(np.sum(missed)),
        neither=float(np.sum(1 - missed)),
    )


def _alert_chances(scores: Floats, budget: int) -> Floats:
    """Each event's chance of being among the highest, were ties drawn by lot."""
    if not budget:
        return np.zeros(len(scores))
    cut = np.partition(scores, -budget)[-budget]
    above, tied = scores > cut, scores == cut
    chances: Floats = above + tied * (budget - above.sum()) / tied.sum()
    return chances


def _require_comparable(field: str, theirs: Floats, labels: Labels) -> None:
    normals, anomalies = (np.sum(~np.isnan(theirs) & (labels == label)) for label in (0, 1))
    if not (normals and anomalies):
        raise UserError(
            f"In the test part, {field!r} (--baseline) has a value for {normals:,} normal events "
            f"and {anomalies:,} anomalies. A comparison needs both."
        )
