"""The model beside the score that the user has today: the same events, the same budget."""

from dataclasses import dataclass

import numpy as np

from sdgad_core.arrays import Floats, Hashes, Ints
from sdgad_core.decision import is_flagged
from sdgad_schemas.errors import UserError
from sdgad_train.evaluation.metrics import Labels, ranking_quality
from sdgad_train.evaluation.payer_precision import PayerDays
from sdgad_train.evaluation.precision_recall import AlertCounts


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
    payer_precision_at_100: float
    model_auroc: float
    model_ap: float
    model_payer_precision_at_100: float
    alerts: int  # that the model raises, and the baseline may
    tied: int  # events at the baseline's cut, where not all of them fit in the budget
    both: float
    only_model: float
    only_baseline: float
    neither: float


def compare(
    field: str,
    ours: Floats,
    theirs: Floats,
    labels: Labels,
    threshold: float,
    times: Ints,
    payers: Hashes,
) -> BaselineComparison:
    """An event that the baseline has not scored counts for neither side."""
    scored = ~np.isnan(theirs)
    left_out = labels[~scored]
    ours, theirs, labels = ours[scored], theirs[scored], labels[scored]
    positive, flagged = labels == 1, is_flagged(ours, threshold)
    counts = AlertCounts.of(flagged, labels)
    if not counts.has_both_classes:
        raise UserError(
            f"In the test part, {field!r} (--baseline) has a value for "
            f"{counts.labelled - counts.positives:,} normal events and {counts.positives:,} "
            "anomalies. A comparison needs both."
        )
    auroc, ap = ranking_quality(theirs, labels)
    model_auroc, model_ap = ranking_quality(ours, labels)
    payer_days = PayerDays(times[scored], payers[scored], labels)
    chances = _alert_chances(theirs, int(counts.alerts))
    caught, missed = chances[positive & flagged], chances[positive & ~flagged]
    return BaselineComparison(
        field=field,
        events=len(labels),
        positives=int(counts.positives),
        missing=len(left_out),
        missing_positives=int(np.sum(left_out == 1)),
        auroc=auroc,
        ap=ap,
        payer_precision_at_100=payer_days.precision(theirs),
        model_auroc=model_auroc,
        model_ap=model_ap,
        model_payer_precision_at_100=payer_days.precision(ours),
        alerts=int(counts.alerts),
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
