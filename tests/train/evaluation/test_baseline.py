"""The model against a baseline."""

from itertools import permutations

import numpy as np
import pytest

from sdgad_schemas.errors import UserError
from sdgad_train.evaluation import baseline

OURS = np.array([0.9, 0.8, 0.7, 0.3, 0.2, 0.1])
LABELS = np.array([1, 1, np.nan, 1, 0, 1], np.float32)


def compare(*arguments):
    """On one day, with a payer for each event."""
    return baseline.compare(*arguments, np.zeros(6, np.int64), np.arange(6))


def counts(found):
    return found.both, found.only_model, found.only_baseline, found.neither


def test_the_baseline_gets_as_many_alerts_as_the_model_raises():
    found = compare("risk", OURS, np.array([900.0, 5, 1, 800, 700, 600]), LABELS, 0.5)
    assert (found.alerts, found.tied, counts(found)) == (3, 0, (1, 1, 1, 1))
    assert (found.auroc, found.model_auroc) == (0.5, 0.75)


def test_ties_count_as_the_mean_over_every_way_to_break_them():
    theirs = np.array([1.0, 2, 1, 1, 1, 0])
    drawn = [
        counts(compare("risk", OURS, theirs + np.array([a, 0, b, c, d, 0]) / 10, LABELS, 0.5))
        for a, b, c, d in permutations(range(4))
    ]
    found = compare("risk", OURS, theirs, LABELS, 0.5)
    assert counts(found) == pytest.approx(np.mean(drawn, axis=0))
    assert found.tied == 4


def test_an_event_without_a_baseline_score_counts_for_neither_side():
    found = compare("risk", OURS, np.array([np.nan, 1, 2, 3, 4, 5]), LABELS, 0.5)
    assert (found.events, found.missing, found.missing_positives) == (5, 1, 1)
    assert (found.alerts, counts(found)) == (2, (0, 1, 1, 1))
    assert found.model_auroc == pytest.approx(2 / 3)
    with pytest.raises(UserError, match="for 0 normal events and 4 anomalies"):
        compare("risk", OURS, np.array([0, 1, 2, 3, np.nan, 5]), LABELS, 0.5)


def test_both_sides_rank_only_the_payers_that_the_baseline_has_scored():
    """Of 300 payers, the first 50 are fraud. The baseline likes the last, and lacks 20 frauds."""
    payers = np.arange(300)
    labels, theirs = np.float32(payers < 50), np.where(payers < 20, np.nan, payers)
    found = baseline.compare("risk", 1 - payers / 300, theirs, labels, 0.5, 0 * payers, payers)
    assert (found.model_payer_precision_at_100, found.payer_precision_at_100) == (0.3, 0)


def test_without_alerts_neither_side_finds_anything():
    assert counts(compare("risk", OURS, OURS, LABELS, 0.95)) == (0, 0, 0, 4)
