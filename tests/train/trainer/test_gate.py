"""The gate, on events whose two features are two models' scores."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from sdgad_core.events.layout import HOUR
from sdgad_schemas.settings.retraining import TrainerSettings
from sdgad_train.evaluation.metrics import ranking_quality
from sdgad_train.trainer.gate import ComparedModel, Gate, Ranking
from sdgad_train.trainer.rounds import decision_line
from sdgad_train.trainer.window import NotReady
from tests.train.trainer.snapshots import LABELS, SIZE, hourly

NOISE = np.random.default_rng(0).random((2, SIZE)) / 2
GOOD, BLIND = NOISE[0] + LABELS / 2, NOISE[1]


def model(column, fitted_on, **training):
    until = (fitted_on - 1) * HOUR
    manifest = SimpleNamespace(version="v", threshold=0.5, tuned_until=until, training=training)
    return ComparedModel(manifest, SimpleNamespace(score=lambda b: b.events["numeric"][:, column]))


def judge(
    candidate, live, labels=LABELS, live_fitted_on=0, maturity=0, declined=np.nan, **settings
):
    data = hourly(labels, candidate, 0 if live is None else live, declined=declined)
    rival = None if live is None else model(1, live_fitted_on)
    return Gate(data, TrainerSettings(**settings), maturity).judge(model(0, 1000), rival, 0)


def test_a_better_candidate_passes_with_its_figures():
    decision = judge(GOOD, BLIND)
    assert (decision.outcome, decision.events, decision.positives) == ("passed", 1000, 20)
    assert (decision.ap, decision.alert_rate) == (1, 0.02)
    live_ap = average_precision_score(LABELS[1000:], BLIND[1000:])
    assert decision.comparison.live_ap == pytest.approx(live_ap)


@pytest.mark.parametrize(
    ("candidate", "live", "settings", "reason"),
    [
        (BLIND, GOOD, {}, "must win by 0.01"),
        (GOOD, GOOD, {"gate_margin": 0}, "must win by 0"),
        (GOOD, BLIND, {"gate_margin": 0.99}, "must win by 0.99"),
        (GOOD + 0.1, BLIND, {}, "outside 0% to 5%"),
        (GOOD + 0.1, None, {}, "outside 0% to 5%"),
        (GOOD / 2, None, {"min_alert_rate": 0.001}, "outside 0.1% to 5%"),
        (BLIND + (np.arange(SIZE) == 1500) * 0.5, BLIND[::-1], {}, "of resamplings"),
    ],
)
def test_each_test_of_the_gate_can_reject(candidate, live, settings, reason):
    decision = judge(candidate, live, **settings)
    assert decision.outcome == "rejected"
    assert reason in decision.reason


def test_a_first_model_needs_only_its_alert_rate():
    decision = judge(BLIND, None, labels=np.full(SIZE, np.nan))
    assert (decision.outcome, decision.ap, decision.comparison) == ("passed", None, None)


def test_what_either_model_was_fitted_on_is_left_out():
    remembered = np.where(np.arange(SIZE) < 1500, GOOD, BLIND)
    decision = judge(GOOD, remembered, live_fitted_on=1500)
    assert (decision.events, decision.comparison.live_ap < 0.1) == (500, True)
    with pytest.raises(NotReady, match=r"10 positive labels.*there are 441 and 9"):
        judge(GOOD, remembered, live_fitted_on=1550)


def test_with_only_chargebacks_and_no_maturity_the_rest_count_as_normal_and_it_says_so():
    chargebacks = np.where(LABELS, 1, np.nan)
    decision = judge(GOOD, BLIND, chargebacks, maturity=None)
    assert (decision.outcome, decision.ap, decision.unlabelled_as_normal) == ("passed", 1, True)
    assert not judge(GOOD, BLIND, maturity=None).unlabelled_as_normal


@pytest.mark.parametrize("seed", range(5))
def test_the_rankings_ap_is_scikit_learns_with_ties_and_copies(seed):
    random = np.random.default_rng(seed)
    anomalous, normal = random.integers(3, 12, 30) / 12, random.integers(0, 10, 200) / 12
    copies = random.integers(0, 3, 30)
    labels, scores = np.arange(230) < 30, np.append(anomalous, normal)
    expected = average_precision_score(labels, scores, sample_weight=np.append(copies, [1] * 200))
    assert Ranking(scores, np.float32(labels)).ap(copies) == pytest.approx(expected)


def test_an_estimated_label_counts_in_both_classes():
    labels = np.float32(np.random.default_rng(0).choice([0, 0.25, 0.75, 1], 300))
    scores, weights = GOOD[:300].round(2), np.append(labels, 1 - labels)
    expected = average_precision_score(np.arange(600) < 300, [*scores] * 2, sample_weight=weights)
    assert Ranking(scores, labels).ap() == pytest.approx(expected)
    assert ranking_quality(scores, labels, np.ones(300))[1] == pytest.approx(expected)


# The live model flags every fortieth event, and a new kind of fraud gets past it.
CAUGHT, NEW = np.arange(SIZE) % 40 == 1, np.arange(SIZE) % 80 == 2
LIVE, FORGETFUL, WISER = BLIND + CAUGHT / 2, NOISE[0] + NEW / 2, NOISE[0] + (CAUGHT | NEW) / 2


@pytest.mark.parametrize(("chance", "declined"), [(0.9, np.nan), (np.nan, CAUGHT)])
def test_a_candidate_that_forgets_what_is_declined_is_rejected(chance, declined):
    assert judge(FORGETFUL, LIVE, np.float32(NEW)).outcome == "passed"
    labels = np.where(CAUGHT, chance, NEW)
    assert judge(FORGETFUL, LIVE, labels, declined=declined).outcome == "rejected"
    decision = judge(WISER, LIVE, labels, declined=declined)
    assert (decision.outcome, decision.doubtful, decision.positives) == ("passed", 25, 12)
    assert "AP is an estimate, as 25 may have been declined" in decision_line("v", decision)


@pytest.mark.parametrize(("anomalies", "outcome"), [(0, "passed"), (100, "rejected")])
def test_only_a_live_model_that_learnt_from_fraud_has_its_unrated_alerts_presumed_right(
    anomalies, outcome
):
    data = hourly(np.where(CAUGHT, np.nan, NEW), FORGETFUL, LIVE, flagged=CAUGHT, declined=CAUGHT)
    live = model(1, 0, anomalies=anomalies)
    assert Gate(data, TrainerSettings(), 0).judge(model(0, 1000), live, 0).outcome == outcome


def test_neither_model_gains_by_its_order_among_the_doubtful():
    order = np.arange(SIZE) / SIZE
    labels = np.where(CAUGHT, 0.1 + 0.8 * order, 0)
    decision = judge(CAUGHT * (1 - order / 2), CAUGHT * (1 + order) / 2, labels)
    assert decision.ap == pytest.approx(decision.comparison.live_ap)


def test_a_candidate_that_only_copies_unexplained_declines_is_rejected():
    labels, copycat = np.where(CAUGHT, np.nan, NEW), WISER + CAUGHT / 100
    assert judge(copycat, FORGETFUL, labels, declined=CAUGHT).outcome == "rejected"


def test_beside_declines_young_chargebacks_do_not_count():
    """They are only what the live model missed, and would outweigh all that it caught."""
    young = np.arange(SIZE) >= 1400
    new = NEW | (young & (np.arange(SIZE) % 20 == 2))
    labels = np.where(new, 1, np.where(young, np.nan, 0.9 * CAUGHT))
    labels[-1] = 0  # an analyst has cleared it
    decision = judge(NOISE[0] + new / 2, LIVE, labels, maturity=600 * HOUR)
    assert (decision.outcome, decision.positives) == ("rejected", 5)


@pytest.mark.parametrize("as_normal", [False, True])
def test_beside_labelled_normals_the_unlabelled_count_as_they_did_in_training(as_normal):
    labels = np.where(np.arange(SIZE) % 100 < 20, LABELS, np.nan)
    gate = Gate(hourly(labels, GOOD + LABELS * np.isnan(labels)), TrainerSettings(), None)
    decision = gate.judge(model(0, 1000, unlabelled_as_normal=as_normal), None, 0)
    assert (decision.unlabelled_as_normal, decision.ap == 1) == (as_normal, not as_normal)
