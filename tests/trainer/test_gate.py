"""The window, the gate and live quality, on events whose two features are two models' scores."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from structlog.testing import capture_logs

from schemas.trainer import TrainerSettings
from sdgad_core.layout import DAY, HOUR, Layout
from sdgad_io.archive.snapshot import Alerts, Snapshot
from sdgad_io.source import ArraySource
from train.trainer.gate import Contender, Gate, Ranking
from train.trainer.quality import live_quality
from train.trainer.window import Waiting, divide_window

LAYOUT = Layout(("candidate", "live"), (), history=2)
SIZE = 2000
LABELS = np.float32(np.arange(SIZE) % 50 == 0)
NOISE = np.random.default_rng(0).random((2, SIZE)) / 2
GOOD, BLIND = NOISE[0] + LABELS / 2, NOISE[1]


def hourly(labels, candidate=0, live=0, alerted=False):
    events = np.zeros(len(labels), LAYOUT.event)
    events["time"] = np.arange(len(labels)) * HOUR
    events["numeric"][:, 0], events["numeric"][:, 1] = candidate, live
    places = np.flatnonzero(np.broadcast_to(alerted, len(labels)))
    alerts = Alerts(places, np.full(len(places), np.nan), np.full(len(places), ""))
    source, declined = ArraySource(LAYOUT, events, labels), np.full(len(labels), np.nan, "f4")
    return Snapshot(source, events["time"], np.float32(labels), declined, alerts)


def contender(column, fitted_on):
    manifest = SimpleNamespace(version="v", threshold=0.5, tuned_until=(fitted_on - 1) * HOUR)
    return Contender(manifest, SimpleNamespace(score=lambda b: b.events["numeric"][:, column]))


def judge(candidate, live, labels=LABELS, live_fitted_on=0, maturing=True, **settings):
    data = hourly(labels, candidate, 0 if live is None else live)
    rival = None if live is None else contender(1, live_fitted_on)
    return Gate(data, TrainerSettings(**settings), maturing).judge(contender(0, 1000), rival, 0)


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
    with pytest.raises(Waiting, match=r"10 positive labels.*there are 441 and 9"):
        judge(GOOD, remembered, live_fitted_on=1550)


def test_with_only_chargebacks_and_no_maturity_the_rest_count_as_normal_and_it_says_so():
    chargebacks = np.where(LABELS, 1, np.nan)
    decision = judge(GOOD, BLIND, chargebacks, maturing=False)
    assert (decision.outcome, decision.ap, decision.unlabelled_as_normal) == ("passed", 1, True)
    assert not judge(GOOD, BLIND, maturing=False).unlabelled_as_normal


@pytest.mark.parametrize("seed", range(5))
def test_the_rankings_ap_is_scikit_learns_with_ties_and_copies(seed):
    random = np.random.default_rng(seed)
    anomalous, normal = random.integers(3, 12, 30) / 12, random.integers(0, 10, 200) / 12
    copies = random.integers(0, 3, 30)
    labels, scores = np.arange(230) < 30, np.append(anomalous, normal)
    expected = average_precision_score(labels, scores, sample_weight=np.append(copies, [1] * 200))
    assert Ranking(anomalous, normal).ap(copies) == pytest.approx(expected)


def parts_of(labels, maturing=True, **settings):
    settings = TrainerSettings(**{"min_positives": 1} | settings)
    return divide_window(
        hourly(labels), settings, (0.5, 0.25, 0.25), 20 * DAY if maturing else None
    )


def test_the_window_slides_and_its_split_counts_the_normal_events():
    labels = np.array([0] * 100 + [1] + [0] * 40 + [np.nan] * 59 + [1])
    assert parts_of(labels, window="100h") == (range(100, 121), range(121, 131), range(131, 201))


def test_too_little_data_says_what_is_lacking():
    with pytest.raises(Waiting, match=r"100 positive labels.*last 10d hold 4, among 241 events"):
        parts_of(LABELS, window="10d", min_positives=100)
    chargebacks = np.where(LABELS, 1, np.nan)
    with pytest.raises(Waiting, match=r"normal events: .* labelled normal or mature$"):
        parts_of(chargebacks)
    with pytest.raises(Waiting, match="unless --window is longer than --maturity"):
        parts_of(chargebacks, window="20d")
    assert parts_of(chargebacks, maturing=False).test == range(1463, SIZE)
    with pytest.raises(Waiting, match=r"older positive labels: of the 10 .* only 0 come before"):
        parts_of([0] * 100 + [1] * 10, min_positives=10)


def test_chargebacks_after_a_labelled_history_without_maturity_are_used_or_remarked_on():
    chargebacks = np.where(LABELS, 1, np.nan)
    with capture_logs() as logs:
        assert parts_of([*LABELS[:500], *chargebacks], False, window="365d").validation.start > 1000
        assert not logs
        parts_of([*LABELS, *chargebacks[:1000]], False, window="365d")
    assert "With --maturity" in logs[0]["event"]


def test_live_quality_leaves_out_what_precedes_the_first_alert_and_what_is_too_young():
    labels = [1, 1, 1, 0, 0, 1, 1, np.nan, 1, 0, np.nan]
    alerts = [0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 1]
    data = hourly(labels, alerted=np.array(alerts, bool))
    quality = live_quality(data, DAY, maturing=True)
    assert (quality.precision, quality.recall) == (1 / 2, 1 / 3)
    assert live_quality(data, 2 * HOUR, maturing=True).recall == 0
    assert live_quality(data, DAY, maturing=False).precision == 2 / 3
    assert live_quality(hourly(labels), DAY, maturing=True) is None
    chargebacks = hourly([1, np.nan, 1], alerted=np.array([1, 1, 0], bool))
    assert "precision unknown, recall 50.0%" in str(live_quality(chargebacks, DAY, maturing=False))
