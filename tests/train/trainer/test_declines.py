"""Silent alerts, on a site whose scores are the true chances of fraud."""

from types import SimpleNamespace

import numpy as np
import pytest

from sdgad_core.events.layout import DAY, HOUR, Layout
from sdgad_io.archive.snapshot import Snapshot
from sdgad_io.archive.verdicts import Flags
from sdgad_io.datasets.label_join import NO_LABELS, LabelledEvents
from sdgad_io.datasets.source import ArraySource
from sdgad_train.evaluation.metrics import estimated
from sdgad_train.evaluation.thresholds import Curve
from sdgad_train.trainer.declines import impute_declined
from sdgad_train.trainer.live_quality import live_quality

LAYOUT, SIZE, MATURITY = Layout((), (), history=1), 20_000, 10 * DAY
RANDOM = np.random.default_rng(0)
FLAGGED = RANDOM.random(SIZE) < 0.05
SCORES = np.where(FLAGGED, RANDOM.beta(4, 0.5, SIZE), 0.01 * RANDOM.random(SIZE))
FRAUD, TUNED_ON = RANDOM.random((2, SIZE)) < SCORES
LUCK = RANDOM.random(SIZE)
MATURE = np.arange(SIZE) < SIZE - MATURITY // HOUR
NOBODY = np.zeros(SIZE, bool)


def manifest(labels):
    curve = Curve.of(SCORES, np.float32(labels), np.ones(SIZE)).compact()
    metrics = curve.figures(curve.within(0.05))
    return SimpleNamespace(curve=curve.to_dict(), metrics=metrics, threshold=metrics["threshold"])


RATED, UNRATED = manifest(TUNED_ON), manifest(np.full(SIZE, np.nan))


def site(stopped, said=np.nan, maturity=MATURITY, flagged=FLAGGED, scores=SCORES):
    events = np.zeros(SIZE, LAYOUT.event)
    events["time"] = np.arange(SIZE) * HOUR
    chargebacks = ArraySource(LAYOUT, events, np.where(FRAUD & ~stopped, 1, np.nan), said)
    source = LabelledEvents(chargebacks, NO_LABELS, maturity)
    chunk, positions = next(source.chunks(SIZE)), np.flatnonzero(flagged)
    flags = Flags(positions, scores[positions], np.full(len(positions), "v"))
    return Snapshot(source, events["time"], chunk.labels, chunk.declined, flags)


def read(data, model=RATED, maturity=MATURITY):
    return impute_declined(data, maturity, lambda version: model)


POLICIES = {
    "all": FLAGGED,
    "half": FLAGGED & (LUCK < 0.5),
    "the highest scores": np.quantile(SCORES[FLAGGED], 0.7) < SCORES,
    "all, but the highest are reviewed": FLAGGED & (np.quantile(SCORES[FLAGGED], 0.8) > SCORES),
    "from one day on": FLAGGED & (np.arange(SIZE) > 0.75 * SIZE),
}


@pytest.mark.parametrize("policy", POLICIES)
def test_the_fraud_that_was_declined_is_found_among_the_silent_alerts(policy):
    stopped = POLICIES[policy]
    found = read(site(stopped)).data.labels
    assert found[FLAGGED & MATURE].sum() == pytest.approx(FRAUD[FLAGGED & MATURE].sum(), rel=0.07)
    assert found[stopped & FRAUD & MATURE].mean() > 0.75
    np.testing.assert_array_equal(found[~FLAGGED & MATURE], FRAUD[~FLAGGED & MATURE])
    assert not estimated(found[~MATURE]).any()


def test_where_alerts_are_charged_back_the_silent_ones_are_false():
    data, doubtful = read(site(NOBODY))
    np.testing.assert_array_equal(data.labels[MATURE], FRAUD[MATURE])
    assert not doubtful.any()


def test_a_flood_of_false_alarms_is_not_taken_for_declines():
    flood = ~FLAGGED & ~FRAUD & (LUCK < 0.15)
    data = site(NOBODY, flagged=FLAGGED | flood, scores=np.where(flood, 0.8, SCORES))
    assert (read(data).data.labels[flood & MATURE] == 0).all()
    assert np.isnan(quality(data).precision.value)


def test_a_field_that_says_what_was_done_is_believed():
    stopped = (FLAGGED & (LUCK < 0.5)) | (LUCK < 0.01)
    data, doubtful = read(site(stopped, said=stopped))
    np.testing.assert_array_equal(doubtful, stopped)
    np.testing.assert_array_equal(data.labels[~stopped & MATURE], FRAUD[~stopped & MATURE])
    assert data.labels[stopped & FLAGGED].mean() == pytest.approx(0.89, abs=0.03)
    assert np.isnan(data.labels[stopped & ~FLAGGED]).all()


def test_without_maturity_a_model_that_knew_only_fraud_still_rates_its_alerts():
    model = manifest(np.where(TUNED_ON, 1, np.nan))
    found = read(site(FLAGGED, maturity=None), model, None).data.labels
    assert found[FLAGGED & MATURE].mean() == pytest.approx(0.89, abs=0.03)


def test_alerts_that_were_archived_without_their_scores_are_judged_stretch_by_stretch():
    stopped = POLICIES["from one day on"]
    data, _ = read(site(stopped, scores=np.full(SIZE, np.nan)))
    assert np.isnan(data.labels[stopped & MATURE]).sum() > (stopped & MATURE).sum() - 50
    assert data.labels[FLAGGED & ~FRAUD & (np.arange(SIZE) < SIZE / 2)].max() < 1e-5


@pytest.mark.parametrize("model", [UNRATED, None])
def test_with_no_precision_to_expect_silence_is_unknown_until_alerts_are_charged_back(model):
    data, _ = read(site(FLAGGED & (LUCK > 0.002)), model)
    mute = FLAGGED & MATURE & (data.labels != 1)
    assert np.isnan(data.labels[mute]).all()
    assert (data.declined[mute] == 1).all()
    data, doubtful = read(site(NOBODY), model)
    np.testing.assert_allclose(data.labels[MATURE], FRAUD[MATURE], atol=1e-5)
    np.testing.assert_array_equal(doubtful, FLAGGED & ~FRAUD & MATURE)
    np.testing.assert_array_equal(estimated(data.labels), doubtful)


def quality(data):
    return live_quality(data, read(data).doubtful, SIZE * HOUR, MATURITY)


def test_live_figures_are_given_only_where_they_are_known():
    precision, recall = FRAUD[FLAGGED & MATURE].mean(), FLAGGED[FRAUD & MATURE].mean()
    known = quality(site(NOBODY))
    assert known.precision.value == pytest.approx(precision, abs=0.002)
    assert known.recall.value == pytest.approx(recall, abs=0.002)
    for stopped in POLICIES.values():
        found = quality(site(stopped))
        assert np.isnan([found.precision.value, found.recall.value]).all()
        assert found.precision.low <= precision <= found.precision.high
        assert found.recall.low <= recall <= found.recall.high
        assert "precision unknown" in str(found)
        assert "may have been declined" in str(found)
