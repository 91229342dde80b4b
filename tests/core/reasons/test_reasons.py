"""Each kind of reason, against a stand-in for a model that minds only that one thing."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from sdgad_core.events.layout import DAY, DST, HOUR, OUTGOING, SRC
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.model.encoders import ENCODERS
from sdgad_core.reasons import Explainer, PopulationStats
from sdgad_core.scoring.scorer import Scorer
from sdgad_core.state import MemoryGraph
from sdgad_io.reasons import reasons_for
from sdgad_io.values.columns import layout_of, to_rows
from sdgad_schemas.settings.mapping import InputMapping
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


def burst(day, size):
    return [payment(day + minute / 1440) for minute in range(size)]


def rows_of(records):
    columns = {field: [record[field] for record in records] for field in MAPPING.fields}
    return to_rows(columns, MAPPING, STORED, str)[0]


def everyone(usual=20, trades=None, risky=(), missing=0.0, hours=(1,) * 24):
    """Who spends about 20, mostly on food, at any hour."""
    trades = trades or {"food": 0.5, "fuel": 0.3, "gold": 0.19}
    hashes = rows_of([payment(0, trade=trade) for trade in trades]).events["categorical"][:, 0]
    order, first = [*hashes.argsort(), -1], np.array([0])
    shares = np.array([*trades.values(), 1 - sum(trades.values())])
    risks = np.array([8.0 if trade in risky else 1.0 for trade in [*trades, None]])
    numbers = first, np.arcsinh([usual]), np.ones(1), np.array([missing])
    categories = first, np.sort(hashes)[None], shares[None, order], risks[None, order]
    return PopulationStats(*numbers, *categories, np.array(hours) / sum(hours))


def reasons(records, suspicion, history=8, **usual):
    """Of the last record."""
    rows, stored = rows_of(records), replace(STORED, history=history)
    batch = MemoryGraph(stored).observe(rows.events)[-1:]
    explainer = Explainer(history, everyone(**usual))
    causes = explainer.explain(batch, lambda batch: 1 / (1 + np.exp(-suspicion(batch))))
    (found,) = reasons_for(causes, rows[np.array([-1])], MAPPING, stored)
    return found


def only_reason(records, suspicion, **changes):
    (reason,) = reasons(records, suspicion, **changes)
    *facts, drop, text = msgspec.structs.astuple(reason)
    assert 0 < drop < 1
    return tuple(facts), text


def histories(batch, side):
    windows = batch.contexts[:, side][["stop", "size"]].tolist()
    return [batch.entries[stop - size : stop] for stop, size in windows]


def large(batch):
    return np.nan_to_num(np.arcsinh(batch.events["numeric"][:, 0]), nan=9) - 4


def not_food(batch):
    return 1.0 * (batch.events["categorical"][:, 0] != rows_of(HABIT).events["categorical"][0])


def small(batch):
    return -large(batch)


def stranger(batch):
    pairs = zip(batch.events["dst"], histories(batch, SRC), strict=True)
    return np.array([float(dst not in past["peer"]) for dst, past in pairs])


def many_peers(side):
    return lambda batch: np.array([len(set(past["peer"])) / 4 for past in histories(batch, side)])


def only_sends(batch):
    return np.array([past["outgoing"].mean() for past in histories(batch, SRC)])


def hurried(batch):
    return batch.contexts["counts"][:, SRC, OUTGOING, 1].astype(float)


def idle(batch):
    latest = [past["time"][-1] for past in histories(batch, SRC)]
    return np.log((batch.events["time"] - latest) / DAY)


def nocturnal(batch):
    return 1.0 * (batch.events["time"] % DAY < 6 * HOUR)


def pricey_shop(batch):
    return batch.contexts["mean"][:, DST, 0] - 6.0


def test_a_number_comes_with_the_accounts_usual():
    assert only_reason([*HABIT, payment(10, total=1234.5)], large) == (
        ("number", "total", 1234.5, 20, None, None, "src", 20),
        "total is 1,234.5; this card's usual is 20",
    )


def test_a_usual_number_is_no_reason_though_the_model_minds_it():
    assert reasons([*HABIT, payment(10, total=30)], large) == []


def test_a_number_is_held_to_the_spread_of_the_accounts_own():
    erratic = [payment(day, total=[5, 80][day % 2]) for day in range(10)]
    assert reasons([*erratic, payment(10, total=70)], large) == []
    assert len(reasons([*HABIT, payment(10, total=70)], large)) == 1


def test_an_unusual_number_that_lowers_the_score_is_no_reason():
    assert reasons([*HABIT, payment(10, total=1234.5)], small) == []


def test_an_accounts_record_is_unusual_though_its_small_numbers_widen_its_spread():
    skewed = [payment(day, total=30 if day % 5 else 1) for day in range(20)]
    assert only_reason([*skewed, payment(20, total=90)], large, history=32)[0][6] == "src"
    skewed[1:3] = [payment(day, total=95) for day in (1, 2)]
    assert reasons([*skewed, payment(20, total=90)], large, history=32) == []


def test_a_number_that_is_usual_for_the_account_can_be_unusual_for_everyone():
    records = [payment(day, total=900) for day in range(5)]
    assert only_reason(records, large) == (
        ("number", "total", 900, 900, None, None, "everyone", 20),
        "total is 900; everyone's usual is 20",
    )


def test_a_number_can_be_unusual_for_the_destination_alone():
    takings = [payment(day, card="bob", shop="kiosk", total=2) for day in range(10)]
    assert only_reason([*HABIT, *takings, payment(10, shop="kiosk")], large) == (
        ("number", "total", 20, 20, None, None, "dst", 2),
        "total is 20; this shop's usual is 2",
    )


def test_a_missing_number_is_a_reason_only_where_it_is_seldom_missing():
    assert only_reason([*HABIT, payment(10, total=None)], large, missing=0.5) == (
        ("number", "total", None, 20, None, None, "src", 20),
        "total is missing; this card's usual is 20",
    )
    patchy = [payment(day, total=None if day % 2 else 20) for day in range(12)]
    assert reasons(patchy, large, missing=0.5) == reasons(patchy, large, missing=np.nan) == []
    _, text = only_reason(patchy, large, missing=0.02)
    assert text == "total is missing, as in 2% of everyone's events"


def test_a_new_account_is_held_to_everyone():
    number, category = reasons(
        [payment(0, total=900, trade="furs")], lambda b: large(b) + not_food(b)
    )
    assert (number.usual, number.text) == (None, "total is 900; everyone's usual is 20")
    assert (category.count, category.out_of) == (0, 0)
    assert category.text == "trade is furs, seldom or never seen in training"


def test_a_category_comes_with_how_often_the_account_used_it():
    assert only_reason([*HABIT, payment(10, trade="gold")], not_food) == (
        ("category", "trade", "gold", None, 0, 8, "src", None),
        "trade is gold, seen in 0 of this card's last 8 events",
    )


@pytest.mark.parametrize(
    "trades",
    [["food", "food", "gold"] * 3, [*"abcdefgh", "gold"], ["food", "food", "gold"]],
    ids=["often", "always another", "short history"],
)
def test_a_category_that_is_not_rare_for_the_account_is_no_reason(trades):
    assert reasons([payment(day, trade=t) for day, t in enumerate(trades)], not_food) == []


def test_a_category_that_is_rare_for_everyone_is_named_though_it_is_the_accounts_favourite():
    records = [payment(day, trade="gold") for day in range(4)]
    assert only_reason(records, not_food, trades={"food": 0.98, "gold": 0.02}) == (
        ("category", "trade", "gold", None, 3, 3, "everyone", None),
        "trade is gold, seen in 2% of everyone's events",
    )


def test_among_many_small_categories_only_a_risky_one_stands_out():
    records, trades = [payment(0, trade="a")], {"food": 0.5} | dict.fromkeys("abcdefghij", 0.05)
    assert reasons(records, not_food, trades=trades) == []
    _, text = only_reason(records, not_food, trades=trades, risky={"a"})
    assert text.endswith("5% of everyone's events; in training it had 8 times the average risk")
    assert reasons([payment(0, trade="fuel")], not_food, risky={"fuel"}) == []


def test_a_new_counterparty():
    assert only_reason([*HABIT, payment(10, shop="pawn")], stranger) == (
        ("counterparty", "shop", "pawn", None, 0, 8, "src", None),
        "shop is pawn, seen in none of this card's last 8 events; "
        "only about 11% of its events are with somebody new",
    )


def test_a_counterparty_that_was_met_before_is_no_reason():
    def seldom_met(batch):
        pairs = zip(batch.events["dst"], histories(batch, SRC), strict=True)
        return np.array([np.mean(past["peer"] != dst) for dst, past in pairs])

    habit = [payment(day, shop="pawn" if day in (5, 15) else "deli") for day in range(30)]
    assert reasons([*habit, payment(30, shop="pawn")], seldom_met, history=32) == []
    assert len(reasons([*habit, payment(30, shop="bank")], seldom_met, history=32)) == 1


@pytest.mark.parametrize("visits", [1, 2])
def test_strangers_are_no_reason_at_an_account_that_always_meets_new_ones(visits):
    records = [payment(day, shop=f"shop {day // visits}") for day in range(29)]
    records += [payment(day, shop=f"shop {day}") for day in (29, 30)]
    assert reasons(records, lambda b: stranger(b) + many_peers(SRC)(b), history=32) == []


def test_a_run_of_new_payees_stands_for_the_last_of_them_too():
    records = [*HABIT[:9], *(payment(day, shop=f"shop {day}") for day in range(9, 13))]
    assert only_reason(records, lambda b: stranger(b) + many_peers(SRC)(b), history=32) == (
        ("new_peers", "card", 1, 0.1, 4, 4, "src", 0.1),
        "all of this card's last 4 events were with somebody new; before that, about 10%",
    )


def test_a_run_of_new_payers():
    cards = ["ann"] * 19 + ["bob", "cy", "ann", "di", "eve"]
    records = [payment(day, card=card) for day, card in enumerate(cards)]
    assert only_reason(records, many_peers(DST), history=32) == (
        ("new_peers", "shop", 0.8, 0.05, 4, 5, "dst", 0.05),
        "4 of this shop's last 5 events were with somebody new; before that, about 5%",
    )


def test_an_account_that_no_longer_receives():
    both_ways = [payment(d, card="deli", shop="ann") if d % 2 else payment(d) for d in range(40)]
    sending = [payment(day) for day in range(40, 57)]
    assert only_reason([*both_ways, *sending], only_sends, history=32) == (
        ("direction", "card", 1, 0.5122, 16, 16, "src", 0.5122),
        "all of this card's last 16 events were sent; before that, about 51%",
    )
    assert reasons([*both_ways, *sending[:6]], only_sends, history=32) == []
    assert reasons(sending, only_sends, history=32) == []


def test_a_burst_comes_with_the_pace_before_it():
    assert only_reason([*HABIT, *burst(10, 5)], hurried) == (
        ("velocity", "card", 60, 86_400, 4, None, "src", 86_400),
        "this card had 4 events in the last 4 min; before that, one every 24 h",
    )


def test_a_burst_is_no_reason_at_an_account_that_always_pays_in_bursts():
    records = [record for day in range(10) for record in burst(day, 3)]
    assert reasons(records, hurried, history=32) == []


def test_a_busy_accounts_daily_peak_is_no_burst():
    hourly = [payment(hour / 24) for hour in range(300)]

    def at_pace(times):
        peak = [payment((300 + n / times) / 24) for n in range(40)]
        return reasons([*hourly, *peak], hurried, history=32)

    assert at_pace(3) == []
    assert [reason.kind for reason in at_pace(6)] == ["velocity"]


def test_a_young_accounts_steady_pace_is_no_burst():
    assert reasons([payment(n / 1440) for n in range(200)], hurried, history=32) == []


def test_a_lull_is_a_week_or_more_and_unlike_any_before():
    assert only_reason([*HABIT, payment(49)], idle) == (
        ("velocity", "card", 40 * 86_400, 86_400, 1, None, "src", 86_400),
        "this card's last event was 40 days earlier; before that, one every 24 h",
    )
    assert reasons([*HABIT, payment(15)], idle) == []
    assert reasons([*HABIT, payment(39), payment(79)], idle) == []


def test_an_odd_hour():
    assert only_reason([*HABIT, payment(9.625)], nocturnal) == (
        ("time_of_day", "at", "03:00", "12:00", 0, 8, "src", "12:00"),
        "at is 03:00 UTC; this card's usual is about 12:00, and 0 of its last 8 events came "
        "within 2 h of this time",
    )


def test_an_hour_that_the_account_keeps_is_a_reason_only_if_few_others_do():
    nightly = [payment(day + 0.625) for day in range(10)]
    assert reasons(nightly, nocturnal) == []
    assert only_reason(nightly, nocturnal, hours=[1] * 6 + [5] * 17 + [9]) == (
        ("time_of_day", "at", "03:00", "03:00", 8, 8, "everyone", "23:30"),
        "at is 03:00 UTC, an hour with 1% of everyone's events",
    )


def test_a_destination_whose_takings_are_unlike_everyones():
    def at_a_shop_that_takes(total):
        takings = [payment(day, card="bob", shop="jeweller", total=total) for day in range(5)]
        return [*takings, payment(6, shop="jeweller")]

    assert only_reason(at_a_shop_that_takes(5000), pricey_shop) == (
        ("profile", "total", 5000, 20, None, None, "everyone", 20),
        "this shop's usual total is 5,000; everyone's is 20",
    )
    assert reasons(at_a_shop_that_takes(80), pricey_shop) == []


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
    assert [[cause.subject for cause in causes] for causes in found] == [
        [cause.subject for cause in causes] for causes in expected
    ]
    numbers = ([cause[1:] for causes in each for cause in causes] for each in (found, expected))
    np.testing.assert_allclose(*numbers, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_causes_depend_on_neither_batch_mates_nor_the_stored_history(encoder):
    model, events = untrained(encoder=encoder), odd_traffic()
    # Untrained likelihoods barely differ, and it takes a steep score to give them causes.
    likelihoods = model.log_likelihood(tensors_of(events))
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
    places = {(c.subject, c.place) for found in causes for c in found}
    assert {place for subject, place in places if subject == "number"} == {1, 2}
    assert {place for subject, place in places if subject == "category"} == {1}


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
    assert [(cause.subject, cause.place) for cause in causes[-1]] == [("number", 69)]
    assert not any(causes[:-1])
