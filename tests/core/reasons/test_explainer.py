"""Which candidate reasons are given, and in what order, with any model and batch."""

from dataclasses import replace

import numpy as np
import pytest

from sdgad_core.events.layout import DST, HOUR, NO_NODE
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.model.encoders import ENCODERS
from sdgad_core.reasons import Explainer, PopulationStats
from sdgad_core.scoring.scorer import Scorer
from sdgad_core.state import MemoryGraph
from sdgad_io.datasets.reports import reports_on
from tests.core.reasons.toy_models import (
    HABIT,
    large,
    nocturnal,
    not_food,
    payment,
    population_stats,
    reasons,
    stranger,
)
from tests.core.traffic import LAYOUT, batch_of, bundle_of, traffic, untrained


def test_things_that_would_each_flag_the_event_are_all_found():
    def any_of(batch):
        return 3.0 * ((large(batch) > 1) | (not_food(batch) + nocturnal(batch) > 0))

    found = reasons([*HABIT, payment(9.625, total=900, trade="gold", shop="pawn")], any_of)
    assert {reason.kind for reason in found} == {"number", "category", "time_of_day"}
    assert {reason.score_drop for reason in found} == {0}


def test_things_that_flag_the_event_only_together_are_all_found():
    found = reasons(
        [*HABIT, payment(9.625, trade="gold", shop="pawn")], lambda b: stranger(b) * nocturnal(b)
    )
    assert {reason.kind for reason in found} == {"counterparty", "time_of_day"}


def test_an_event_with_nothing_unusual_is_not_scored_again():
    assert reasons(HABIT, lambda _: pytest.fail("It was scored.")) == []


def test_everyone_is_read_from_the_bundle():
    bundle, (events, _) = bundle_of(untrained()), traffic(400)
    with bundle.arrays() as weights:
        found = PopulationStats.of(
            bundle.manifest, Fitted.of(weights, LAYOUT), *LAYOUT.places_of(LAYOUT)
        )
    counts = np.bincount(events["categorical"][:, 0])
    places = found.look_up(np.arange(7)[:, None])[:, 0]
    assert found.shares[0, places] == pytest.approx(np.append(counts + 1, 1) / 400)
    assert found.commonest.tolist() == [counts.argmax()]
    assert found.category_tails[0, places[counts.argmax()]] == pytest.approx(407 / 400)
    assert found.hours.sum() == pytest.approx(1)
    assert np.isnan(found.missing).all()


def test_the_three_strongest_are_given_and_only_those_that_the_model_minds():
    records = [*HABIT, payment(9.625, shop="pawn", trade="gold", total=55)]

    def kinds(*weights):
        minds = list(zip(weights, (large, not_food, stranger, nocturnal), strict=True))
        found = reasons(records, lambda batch: sum(weight * mind(batch) for weight, mind in minds))
        return [reason.kind for reason in found]

    assert kinds(1, 2, 3, 4) == ["time_of_day", "counterparty", "category"]
    assert kinds(4, 3, 2, 1) == ["number", "category", "counterparty"]
    assert kinds(0, 1, -1, 0.01) == ["category"]
    assert kinds(0, 0, 0, 0) == []


def test_an_event_that_scores_nearly_1_has_reasons():
    (reason,) = reasons([*HABIT, payment(10, total=900)], lambda batch: 15 + large(batch))
    assert 0 < reason.score_drop < 1e-6


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("total", [3.4e38, -3.4e38, 1e-300, 0, None])
def test_extreme_numbers_give_finite_reasons(total):
    history = [payment(day, total=-3e38 if day else 3e38) for day in range(5)]
    found = reasons(
        [*history, payment(5, total=total)],
        lambda batch: (large(batch) - batch.contexts["mean"][:, DST, 0]) / 50,
    )
    assert found
    assert not any(word in reason.text for reason in found for word in ("nan", "inf"))


def odd_traffic(layout=LAYOUT):
    """It has a burst, and every third event has a large or small number and an unknown category."""
    events = traffic(400, layout)[0]
    events["numeric"][1::3] *= 1e4 ** np.resize([1, -1], (len(events[1::3]), 1))
    events["categorical"][1::3] = 100
    events["src"][250:260] = events["src"][250]
    return events


def assert_same(found, expected):
    assert [[cause.kind for cause in causes] for causes in found] == [
        [cause.kind for cause in causes] for causes in expected
    ]
    numbers = ([cause[1:] for causes in each for cause in causes] for each in (found, expected))
    np.testing.assert_allclose(*numbers, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_causes_depend_on_neither_batch_mates_nor_the_stored_history(encoder):
    model, events = untrained(encoder=encoder), odd_traffic()
    # Untrained likelihoods barely differ, and it takes a steep score to give them causes.
    likelihoods = model.log_likelihood(batch_of(events))
    model.calibration.boundary, model.calibration.scale = likelihoods.mean(), likelihoods.std() * 9
    bundle = bundle_of(model)
    longer, picked = replace(LAYOUT, history=20), np.r_[0:3, 40:400:24, 257:260]
    batch = MemoryGraph(LAYOUT).observe(events)[picked]
    untouched = [array.tobytes() for array in vars(batch).values()]
    scorer = Scorer(bundle, LAYOUT)
    together = scorer.explain(batch)
    assert any(together)
    assert [array.tobytes() for array in vars(batch).values()] == untouched
    assert_same([scorer.explain(batch[n : n + 1])[0] for n in range(len(batch))], together)
    stored = MemoryGraph(longer).observe(events)[picked]
    assert_same(Scorer(bundle, longer).explain(stored), together)
    assert scorer.explain(batch[:0]) == []


def test_a_cause_points_into_the_stored_features_which_may_be_more_than_the_models():
    wide = replace(LAYOUT, numeric=("extra", "fee", "amount"), categorical=("country", "category"))
    batch = MemoryGraph(wide).observe(odd_traffic(wide))
    causes = Scorer(bundle_of(untrained()), wide).explain(batch)
    places = {(c.kind, c.place) for found in causes for c in found}
    assert {place for kind, place in places if kind == "number"} == {1, 2}
    assert {place for kind, place in places if kind == "category"} == {1}


def with_entities(events, layout):
    """Few enough to be shared. Some events lack one or a payee, and a third are reported."""
    random = np.random.default_rng(0)
    events["entities"] = random.integers(0, 30, events["entities"].shape)
    events["entities"] += 100 * np.arange(1, len(layout.entities) + 1)
    events["entities"][::7], events["dst"][::11] = NO_NODE, NO_NODE
    frauds = events[::3]
    return reports_on(layout, frauds, np.ones(len(frauds), bool), frauds["time"] + HOUR)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_causes_at_entities_depend_on_neither_batch_mates_nor_the_stored_history():
    layout = replace(LAYOUT, entities=("ip", "device"))
    events = odd_traffic(layout)
    reports = with_entities(events, layout)
    events["entities"][250:260], events["entities"][300:310] = [51, 52], [[53, 54], [55, 56]] * 5
    events["time"][250:260] = events["time"][250] + np.arange(10)
    explainer = Explainer(8, population_stats(), (3, 2), reads_reports=True)

    def score(batch):
        contexts = batch.contexts[:, 2:]
        recent = contexts["counts"][..., 1:3].sum((1, 2, 3)) + 20 * (contexts["size"] == 0).sum(1)
        return 1 / (1 + np.exp(-recent / 9 - contexts["reports"]["this_week"][:, 0] / 9))

    batch, longer = (
        MemoryGraph(replace(layout, history=history)).observe(events, reports=reports)[240:320:2]
        for history in (8, 20)
    )
    untouched = [array.tobytes() for array in vars(batch).values()]
    together = explainer.explain(batch, score)
    kinds = {cause.kind for causes in together for cause in causes}
    assert kinds >= {"reports", "shared_entity", "new_entity", "velocity"}
    assert [array.tobytes() for array in vars(batch).values()] == untouched
    assert_same([explainer.explain(batch[n : n + 1], score)[0] for n in range(40)], together)
    assert_same(explainer.explain(longer, score), together)


def test_entities_and_reports_that_the_model_does_not_read_change_no_cause():
    wide, bundle = replace(LAYOUT, entities=("ip", "device")), bundle_of(untrained())
    events, plain = odd_traffic(wide), odd_traffic()
    reports = with_entities(events, wide)
    plain["dst"] = events["dst"]
    expected = Scorer(bundle, LAYOUT).explain(batch_of(plain))
    assert any(expected)
    batch = MemoryGraph(wide).observe(events, reports=reports)
    assert_same(Scorer(bundle, wide).explain(batch), expected)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("history", [1, 2, 256])
def test_a_wide_mapping_has_its_oddest_features_tried_at_any_length_of_history(history):
    names = tuple(f"f{n}" for n in range(70))
    layout = replace(LAYOUT, numeric=names, categorical=names[:20], history=history)
    events = traffic(400, layout)[0]
    events["numeric"][-1], events["categorical"][-1] = 1e9, 100
    events["numeric"][-1, 69] = 1e12
    numbers = np.arange(70), np.full(70, 5.0), np.full(70, 3.0), np.zeros(70)
    shares = np.tile([1 / 6] * 6 + [0], (20, 1))
    categories = np.arange(20), np.tile(np.arange(6), (20, 1)), shares, np.ones_like(shares)
    explainer = Explainer(history, PopulationStats(*numbers, *categories, np.full(24, 1 / 24)))
    batch = MemoryGraph(layout).observe(events)[-20:]
    causes = explainer.explain(batch, lambda b: 0.1 + 0.8 * (b.events["numeric"][:, 69] > 1e6))
    assert [(cause.kind, cause.place) for cause in causes[-1]] == [("number", 69)]
    assert not any(causes[:-1])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("history", [1, 8, 64])
def test_an_event_with_too_many_candidates_loses_only_its_least_odd_features(history):
    names = tuple(f"f{n}" for n in range(30))
    layout = replace(
        LAYOUT, numeric=names, categorical=names[:20], history=history, entities=names[:8]
    )
    events = traffic(400, layout)[0]
    reports = with_entities(events, layout)
    events["numeric"][-2:], events["categorical"][-2:] = 1e9, [[100], [101]]
    events["numeric"][-2:, 0] = 1e38
    numbers = np.arange(30), np.full(30, 5.0), np.full(30, 3.0), np.zeros(30)
    shares = np.tile([1 / 6] * 6 + [0], (20, 1))
    categories = np.arange(20), np.tile(np.arange(6), (20, 1)), shares, np.ones_like(shares)
    population = PopulationStats(*numbers, *categories, np.full(24, 1 / 24))
    batch = MemoryGraph(layout).observe(events, reports=reports)[-3:]

    def score(batch):
        reported = batch.contexts["reports"]["this_week"][:, 9] > 0
        odd = batch.events["numeric"][:, 0] > 1e6, batch.events["categorical"][:, 0] >= 100
        return 0.1 + 0.4 * reported + 0.2 * odd[0] + 0.1 * odd[1]

    causes = Explainer(history, population, range(2, 10), True).explain(batch, score)
    assert [(cause.kind, cause.place, round(cause.drop, 6)) for cause in causes[1]] == [
        ("reports", 9, 0.4),
        ("number", 0, 0.2),
        ("category", 0, 0.1),
    ]
