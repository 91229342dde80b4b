import numpy as np
import pytest

from sdgad_train.evaluation.metrics import measure
from sdgad_train.evaluation.thresholds import Curve


def test_unlabelled_events_count_only_toward_the_alert_rate():
    scores = np.array([0.9, 0.8, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05])
    labels = np.array([1, np.nan, 0, 1, 1, 0, 0, np.nan], np.float32)
    found = measure(scores, labels, threshold=0.5)
    assert (found.events, found.labelled, found.positives, found.alerts) == (8, 6, 3, 4)
    assert found.alert_rate == 0.5
    assert (found.precision, found.recall, found.f1) == pytest.approx((2 / 3, 2 / 3, 2 / 3))
    assert found.auroc == pytest.approx(7 / 9)
    assert found.ap == pytest.approx((1 + 2 / 3 + 3 / 4) / 3)


def test_no_alerts_is_a_precision_of_zero():
    found = measure(np.array([0.2, 0.1]), np.array([1, 0]), threshold=0.5)
    assert (found.precision, found.recall, found.f1) == (0, 0, 0)


def best_threshold(scores, labels, weights):
    curve = Curve.of(scores, labels, weights)
    return curve.thresholds[curve.best_f1()]


def test_the_threshold_lies_midway_below_the_cut_of_best_f1():
    scores, labels = np.array([0.9, 0.7, 0.6, 0.2]), np.array([1, 0, 1, 0])
    assert best_threshold(scores, labels, np.ones(4)) == pytest.approx(0.4)
    # When each normal event stands for ten, the second anomaly is no longer worth its price.
    assert best_threshold(scores, labels, np.array([1, 10, 1, 10])) == pytest.approx(0.8)


def test_the_threshold_never_parts_scores_that_differ_only_by_rounding():
    scores, labels = np.array([0.9, 0.6 + 1e-8, 0.6, 0.2]), np.array([1, 1, 0, 0])
    assert best_threshold(scores, labels, np.ones(4)) == pytest.approx(0.4)


def test_no_other_threshold_has_a_better_f1():
    random = np.random.default_rng(0)
    scores = random.integers(1, 50, 300) / 50
    labels = (random.random(300) < scores**4).astype(np.float32)
    best = measure(scores, labels, best_threshold(scores, labels, np.ones(300))).f1
    assert best == max(measure(scores, labels, cut).f1 for cut in np.unique(scores))
