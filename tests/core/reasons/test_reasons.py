"""Each kind of reason, against a stand-in for a model that minds only that one thing."""

import numpy as np
import pytest

from sdgad_core.events.layout import DST, NO_NODE, SRC
from tests.core.reasons.toy_models import (
    HABIT,
    burst,
    copies,
    histories,
    hurried,
    idle,
    large,
    many_peers,
    nocturnal,
    not_food,
    only_reason,
    only_sends,
    payment,
    pricey_shop,
    reasons,
    small,
    stranger,
)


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


def no_payee(batch):
    return 1.0 * (batch.events["dst"] == NO_NODE)


def test_a_missing_payee_is_a_reason_only_for_a_payer_who_seldom_lacks_one():
    assert only_reason([*HABIT, payment(10, shop=None)], no_payee) == (
        ("no_payee", "shop", None, None, 0, 8, "src", None),
        "this card paid with no shop, as in 0 of its last 8 payments",
    )
    assert reasons([*HABIT, payment(10, shop=None), payment(11, shop=None)], no_payee) == []


def test_the_ordinary_payment_goes_to_the_commonest_payee_who_knows_the_payer():
    batch = copies([*HABIT, payment(10, shop="pawn"), payment(11, shop=None)])
    assert (no_payee(batch).tolist(), stranger(batch)[1]) == ([1, 0], 0)
    assert histories(batch, DST)[1]["peer"].tolist() == [batch.events["src"][1]] * 7


def test_nothing_is_said_of_a_payee_who_is_not_there():
    spree = [payment(day, shop=f"shop {day}") for day in range(9, 13)]
    others = [payment(13 - n / 1440, card=str(n), shop=None, total=900) for n in range(20, 0, -1)]
    records = [*HABIT[:9], *spree, *others, payment(13, shop=None)]
    found = reasons(records, lambda b: stranger(b) + many_peers(SRC)(b), history=32)
    assert [reason.kind for reason in found] == ["no_payee"]


def test_a_payment_to_nobody_is_not_one_to_somebody_new():
    records = [*HABIT[:9], payment(9, shop=None), payment(10, shop="pawn")]
    (reason,) = reasons(records, stranger, history=32)
    assert reason.text.endswith("only about 9.1% of its events are with somebody new")


def test_a_stranger_is_made_to_replace_a_payee_and_not_the_payments_to_nobody():
    cash = [payment(day, shop=None if day % 3 else "deli") for day in range(12)]
    before, after = histories(copies([*cash, payment(12, shop="pawn")], history=32), SRC)
    assert ((before["peer"] != after["peer"]) == (before["peer"] != NO_NODE)).all()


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
