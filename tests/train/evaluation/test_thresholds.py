import json

import numpy as np
import pytest
from structlog.testing import capture_logs

from sdgad_core.bundle.manifest import Manifest
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.training import ThresholdSettings, TrainingSettings
from sdgad_train.evaluation.metrics import measure
from sdgad_train.evaluation.precision_recall import AlertCounts
from sdgad_train.evaluation.thresholds import Curve, curve_of, with_threshold
from sdgad_train.fitting.bundling import ScoredPart, make_bundle
from tests.core.traffic import untrained

SIZE = 5000
RANDOM = np.random.default_rng(0)
SCORES = RANDOM.beta(1, 4, SIZE)
TRUTH = (RANDOM.random(SIZE) < 0.9 * SCORES**2).astype(np.float32)
LABELS = np.where(RANDOM.random(SIZE) < 0.3, np.nan, TRUTH).astype(np.float32)
WEIGHTS = np.where(LABELS == 1, 1, 2.7)


def manifest_of(labels=LABELS, scores=SCORES, alerted=None, **wanted):
    scored = ScoredPart("validation", scores, np.float32(labels), WEIGHTS, alerted=alerted)
    settings = TrainingSettings(**wanted)
    return make_bundle(untrained(), scored, InputMapping(), settings, {"anomalies": 3}).manifest


@pytest.mark.parametrize("wanted", [{}, {"precision": 0.4}, {"alert_rate": 0.002}], ids=str)
def test_a_stored_model_gets_the_threshold_and_figures_that_training_would_give(wanted):
    stored = Manifest.from_json(manifest_of(alert_rate=0.5).to_json())
    changed = with_threshold(stored, curve_of(stored).choose(ThresholdSettings(**wanted)))
    assert changed == manifest_of(**wanted)
    assert changed.metrics == pytest.approx(
        vars(measure(SCORES, LABELS, changed.threshold, WEIGHTS))
    )
    assert np.abs(SCORES - changed.threshold).min() > 2e-6
    assert len(changed.curve["thresholds"]) < 500


def test_a_successor_keeps_what_live_alerts_caught_as_far_as_f1_allows():
    best = manifest_of()
    assert manifest_of(alerted=best.threshold + 0.05 < SCORES) == best
    assert manifest_of(alerted=SCORES > 1) == best
    assert manifest_of(alerted=SCORES > 0, precision=0.4) == manifest_of(precision=0.4)

    kept, everything = (manifest_of(alerted=at < SCORES) for at in (best.threshold - 0.02, 0))
    assert Manifest.from_json(kept.to_json()).threshold_rule == "near_best_f1"
    assert everything.threshold < kept.threshold < best.threshold - 0.01
    assert everything.metrics["f1"] > best.metrics["f1"] - 0.035


def test_a_curve_gives_each_score_its_chance():
    scores = np.linspace(0, 0.7, 50)
    chances = curve_of(manifest_of(labels=TRUTH)).chances(scores)
    fraud = 0.9 * scores**2
    assert (np.diff(chances) >= 0).all()
    assert chances == pytest.approx(fraud, abs=0.15)


@pytest.mark.parametrize("rate", [0.0001, 0.002, 0.013, 0.1])
def test_a_budget_counts_unlabelled_events_and_is_used_up_but_never_passed(rate):
    flagged = manifest_of(alert_rate=rate).threshold <= SCORES
    assert 0 <= rate * WEIGHTS.sum() - WEIGHTS[flagged].sum() < WEIGHTS.max()


@pytest.mark.parametrize("precision", [0.1, 0.25, 0.4])
def test_no_threshold_of_the_wanted_precision_catches_more(precision):
    known = ~np.isnan(LABELS)
    flagged = SCORES[known] >= SCORES[LABELS == 1, None]
    caught, judged = flagged @ LABELS[known], flagged @ WEIGHTS[known]
    metrics = manifest_of(precision=precision).metrics
    assert metrics["precision"] >= precision
    most = caught[caught >= precision * judged].max()
    assert metrics["recall"] == pytest.approx(most / np.nansum(LABELS))


@pytest.mark.parametrize(
    ("kept", "measured"), [([], set()), ([0], set()), ([1], {"recall"})], ids=str
)
def test_without_both_labels_a_budget_stands_in_and_no_figure_is_invented(kept, measured):
    manifest = manifest_of(np.where(np.isin(LABELS, kept), LABELS, np.nan))
    assert (manifest.threshold_rule, manifest.threshold_target) == ("alert_rate", 0.01)
    assert manifest.metrics["alert_rate"] == pytest.approx(0.01, abs=3e-4)
    assert manifest.metrics.keys() & {"auroc", "ap", "f1", "precision", "recall"} == measured
    assert json.loads(manifest.to_json())["training"] == {"anomalies": 3}
    with pytest.raises(UserError, match="F1 needs both labels"):
        curve_of(manifest).choose_best_f1()


def test_an_unreachable_precision_keeps_the_model_and_names_the_highest():
    with capture_logs() as logs:
        assert manifest_of(scores=1 - SCORES, precision=0.9) == manifest_of(scores=1 - SCORES)
    (warning,) = logs
    assert "No threshold has a precision of 0.9" in warning["event"]
    curve = Curve.of(np.array([0.9, 0.8, 0.7, 0.1]), np.array([0, 1, 1, 0]), np.ones(4))
    with pytest.raises(UserError, match=r"the highest is 0\.666\."):
        curve.choose_precision(0.7)


@pytest.mark.parametrize("wanted", [{}, {"alert_rate": 0.2}], ids=str)
def test_crowded_scores_get_nearly_the_threshold_of_spread_ones(wanted):
    crowded, spread = (manifest_of(scores=s, **wanted) for s in (0.1 + SCORES / 1000, SCORES))
    assert crowded.metrics["f1"] == pytest.approx(spread.metrics["f1"], rel=0.1)
    if wanted:
        assert 0.18 < crowded.metrics["alert_rate"] <= 0.2


def test_a_curve_counts_what_its_thresholds_flag_and_a_score_at_one_is_flagged():
    scores = np.array([1.0, 0.75, 0.75, 0.25, 0.0, 0.0])
    labels = np.array([1, 1, 0, np.nan, 0, 0], np.float32)
    curve = Curve.of(scores, labels, np.ones(6))
    assert curve.thresholds[-1] == scores[-1]
    for cut, threshold in enumerate(curve.thresholds):
        assert curve.counts(cut) == AlertCounts.at(threshold, scores, labels)
    assert curve.chances(curve.thresholds[1:3]).tolist() == [1, 0.5]


def test_no_threshold_parts_scores_that_differ_by_rounding():
    scores = np.repeat([0.3, 0.2], SIZE // 2) + np.resize([-1e-7, 0, 1e-7], SIZE)
    assert Curve.of(scores, LABELS, np.ones(SIZE)).alerts.tolist() == [0, SIZE // 2, SIZE]


@pytest.mark.parametrize("score", [0.3, 1.0])
def test_equal_scores_beyond_the_budget_are_not_flagged(score):
    manifest = manifest_of(scores=np.full(SIZE, score), alert_rate=0.1)
    assert manifest.threshold > score
    assert manifest.metrics["alerts"] == 0
