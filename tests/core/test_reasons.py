"""Each kind of reason, against a stand-in for a model that minds only that one thing."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from schemas.mapping import InputMapping
from sdgad_core.encoders import ENCODERS
from sdgad_core.layout import DAY, DST, HOUR, OUTGOING, SRC
from sdgad_core.neighborhoods import MemoryGraph
from sdgad_core.reasons import Explainer, Typical
from sdgad_core.scoring import Scorer
from sdgad_io.columns import layout_of, to_rows
from sdgad_io.reasons import reasons_for
from tests.core.traffic import LAYOUT, bundle_of, tensors_of, traffic, untrained

MAPPING = InputMapping(
    src="card",
    dst="shop",
    time="at",
    numeric={"total": "total"},
    categorical={"trade": "trade"},
)
STORED = layout_of(MAPPING, history=8)
NOON = 1_700_000_000 // 86_400 * 86_400 + 12 * 3600


def payment(days, **changes):
    usual = {"id": None, "card": "ann", "shop": "deli", "total": 20, "trade": "food"}
    return usual | {"at": NOON + round(days * 86_400)} | changes


HABIT = [payment(day) for day in range(10)]  # lunch, every day at noon


def rows_of(records):
    columns = {field: [record[field] for record in records] for field in MAPPING.fields}
    return to_rows(columns, MAPPING, STORED, str)[0]


def reasons(records, suspicion):
    """Of the last record, when everyone's usual is 20 spent on food."""
    rows, first = rows_of(records), np.array([0])
    food = rows_of(HABIT).events["categorical"][0]
    explainer = Explainer(8, Typical(first, np.arcsinh([20.0]), np.ones(1), first, food))
    batch = MemoryGraph(STORED).observe(rows.events)[-1:]
    causes = explainer.explain(batch, lambda batch: 1 / (1 + np.exp(-suspicion(batch))))
    (found,) = reasons_for(causes, rows[np.array([-1])], MAPPING, STORED)
    return found


def only_reason(records, suspicion):
    (reason,) = reasons(records, suspicion)
    kind, field, value, usual, count, out_of, drop, text = msgspec.structs.astuple(reason)
    assert 0 < drop < 1
    return (kind, field, value, usual, count, out_of), text


def large(batch):
    return np.nan_to_num(np.arcsinh(batch.events["numeric"][:, 0]), nan=9) - 4


def not_food(batch):
    return 1.0 * (batch.events["categorical"][:, 0] != rows_of(HABIT).events["categorical"][0])


def stranger(batch):
    windows = batch.contexts[:, SRC][["stop", "size"]].tolist()
    known = [batch.entries["peer"][stop - size : stop] for stop, size in windows]
    return 1.0 * np.array([dst not in k for dst, k in zip(batch.events["dst"], known, strict=True)])


def hurried(batch):
    return batch.contexts["counts"][:, SRC, OUTGOING, 1].astype(float)


def nocturnal(batch):
    return 1.0 * (batch.events["time"] % DAY < 6 * HOUR)


def test_a_number_comes_with_the_accounts_usual():
    assert only_reason([*HABIT, payment(10, total=1234.5)], large) == (
        ("number", "total", 1234.5, 20, None, None),
        "total is 1,234.5; this card's usual is 20",
    )


def test_a_missing_number_is_a_reason_too():
    assert only_reason([*HABIT, payment(10, total=None)], large) == (
        ("number", "total", None, 20, None, None),
        "total is missing; this card's usual is 20",
    )


def test_a_new_account_has_no_usual_value_and_no_habits():
    number, category = reasons(
        [payment(0, total=900, trade="gold")], lambda b: large(b) + not_food(b)
    )
    assert number.usual is None
    assert number.text == "total is 900; this card has no usual value yet"
    assert (category.count, category.out_of) == (0, 0)
    assert category.text == "trade is gold; this card has sent nothing lately"


def test_a_category_comes_with_how_often_the_account_used_it():
    records = [*HABIT, payment(10, trade="gold"), payment(11, trade="gold")]
    assert only_reason(records, not_food) == (
        ("category", "trade", "gold", None, 1, 8),
        "trade is gold, seen in 1 of this card's last 8 events",
    )


def test_a_risky_category_is_named_though_it_is_the_accounts_favourite():
    facts, _ = only_reason([payment(day, trade="gold") for day in range(4)], not_food)
    assert facts == ("category", "trade", "gold", None, 3, 3)


def test_a_new_counterparty():
    assert only_reason([*HABIT, payment(10, shop="pawn")], stranger) == (
        ("counterparty", "shop", "pawn", None, 0, 8),
        "shop is pawn, seen in 0 of this card's last 8 events",
    )


def test_a_burst_comes_with_the_pace_before_it():
    burst = [payment(10, at=NOON + 10 * 86_400 + 60 * minute) for minute in range(5)]
    assert only_reason([*HABIT, *burst], hurried) == (
        ("velocity", "card", 60, 86_400, 4, None),
        "this card had 4 events in the last 4 min; before that, one every 24 h",
    )


def test_an_odd_hour():
    assert only_reason([*HABIT, payment(9.625)], nocturnal) == (
        ("time_of_day", "at", "03:00", "12:00", 0, 8),
        "at is 03:00 UTC; this card's usual is about 12:00",
    )


def test_a_destination_whose_takings_are_unlike_everyones():
    takings = [payment(day, card="bob", shop="jeweller", total=5000) for day in range(5)]
    records = [*takings, payment(6, shop="jeweller")]
    assert only_reason(records, lambda batch: batch.contexts["mean"][:, DST, 0] - 6.0) == (
        ("profile", "total", 5000, 20, None, None),
        "this shop's usual total is 5,000; everyone's is 20",
    )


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


def assert_same(found, expected):
    assert [[cause.subject for cause in causes] for causes in found] == [
        [cause.subject for cause in causes] for causes in expected
    ]
    numbers = ([cause[1:] for causes in each for cause in causes] for each in (found, expected))
    np.testing.assert_allclose(*numbers, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_causes_depend_on_neither_batch_mates_nor_the_stored_history(encoder):
    model, events = untrained(encoder=encoder), traffic(400)[0]
    # Untrained likelihoods barely differ, and it takes a steep score to give them causes.
    likelihoods = model.log_likelihood(tensors_of(events))
    model.calibration.boundary, model.calibration.scale = likelihoods.mean(), likelihoods.std() * 9
    bundle = bundle_of(model)
    longer, picked = replace(LAYOUT, history=20), np.r_[0:3, 40:400:24]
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
    batch = MemoryGraph(wide).observe(traffic(400, wide)[0])
    causes = Scorer(bundle_of(untrained()), wide).explain(batch)
    places = {(c.subject, c.place) for found in causes for c in found}
    assert {place for subject, place in places if subject == "number"} == {1, 2}
    assert {place for subject, place in places if subject == "category"} == {1}
