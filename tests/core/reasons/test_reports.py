"""Reported frauds as reasons, and what becomes of them when other things are made ordinary."""

import numpy as np
import pytest

from sdgad_core.events.layout import DAY, DST, INCOMING, MARKED, OUTGOING, SRC
from tests.core.reasons.toy_models import (
    DEVICE,
    HABIT,
    IP,
    burst,
    copies,
    histories,
    only_reason,
    payment,
    reasons,
)


def reported(role):
    return lambda batch: np.log1p(batch.contexts["reports"]["counts"][:, role, :, -1].sum(-1))


def frauds(*days, **changes):
    """Of other cards, each reported a day later."""
    return [payment(day, card=str(day), reported=day + 1, **changes) for day in days]


def test_this_weeks_reports_at_a_payee():
    records = [*frauds(20, 21, 22, 23, 24, 25), payment(27)]
    assert only_reason(records, reported(DST)) == (
        ("reports", "shop", "deli", None, 6, None, "everyone", None),
        "this shop had 6 frauds reported in the last 7 days",
    )
    (reason,) = reasons(records, reported(DST))
    assert (reason.period, reason.at_least) == (7 * 86_400, False)


@pytest.mark.parametrize(
    ("days", "had", "fields"),
    [
        ((1, 2, 25), "1 fraud reported in the last 7 days, and 3 in all", (1, 604_800)),
        (
            (1, 2, 15),
            "3 frauds reported in all, the latest on a payment 12 days earlier",
            (3, None),
        ),
        ((15,), "1 fraud reported, on a payment 12 days earlier", (1, None)),
    ],
)
def test_older_reports_are_not_counted_as_this_weeks(days, had, fields):
    (reason,) = reasons([*frauds(*days), payment(27)], reported(DST))
    assert (reason.text, (reason.count, reason.period)) == (f"this shop had {had}", fields)


def test_a_week_is_counted_exactly_only_while_every_report_is_kept():
    def after(count, day=27):
        records = [*frauds(*np.linspace(22, 23, count)), payment(day)]
        (reason,) = reasons(records, reported(DST))
        return reason.at_least, reason.text.removeprefix("this shop had ")

    assert after(MARKED) == (False, "32 frauds reported in the last 7 days")
    assert after(40) == (True, "at least 32 frauds reported in the last 7 days, and 40 in all")
    assert after(40, day=43) == (
        False,
        "40 frauds reported in all, the latest on a payment 20 days earlier",
    )


def test_reports_at_the_payer_and_at_an_entity_which_shows_only_its_end():
    records = [payment(0, device="phone-4f2a", reported=1), payment(2, device="phone-4f2a")]
    assert only_reason(records, reported(SRC)) == (
        ("reports", "card", "ann", None, 1, None, "everyone", None),
        "this card had 1 fraud reported in the last 7 days",
    )
    assert only_reason(records, reported(DEVICE)) == (
        ("reports", "device", "4f2a", None, 1, None, "everyone", None),
        "this device (4f2a) had 1 fraud reported in the last 7 days",
    )


def test_reports_that_the_model_does_not_read_are_not_tried():
    records = [*frauds(0, ip="10.0.0.1"), payment(2, ip="10.0.0.1")]
    assert len(reasons(records, reported(IP), entities=(IP,))) == 1
    assert reasons(records, reported(IP)) == []
    assert reasons(records, reported(DST), reads_reports=False) == []


def test_a_fraud_without_a_payee_is_not_held_against_the_next_such_payment():
    assert reasons([*frauds(0, shop=None), payment(2, shop=None)], reported(DST)) == []


def test_a_reported_payment_keeps_its_mark_and_its_time_when_times_are_made_ordinary():
    """A burst at night, in which ann's fraud comes after one of bob's payments on her device."""
    night = burst(10.625, 6)
    night[1] |= {"reported": 10.627}
    night.insert(1, payment(10.6251, card="bob"))
    records = [record | {"device": "phone"} for record in (*HABIT, *night)]
    batch, moved = copies(records, history=32, hours=[1] * 6 + [9] * 18), set()
    for role, way in (SRC, OUTGOING), (DST, INCOMING), (DEVICE, INCOMING):
        knowns = batch.contexts["reports"][:, role]
        for known, past in zip(knowns, histories(batch, role), strict=True):
            assert (np.diff(past["time"]) >= 0).all()
            if known["marks"]:
                fraud = past[-int(known["marks"]).bit_length()]
                assert fraud["id"] == histories(batch, SRC)[0]["id"][-4]
                assert fraud["time"] == known["latest"][way]
                moved.add((role, fraud["time"]))
    assert len(moved) >= 9


def test_a_reported_payment_from_before_the_history_stays_before_it():
    spree = burst(40, 30)
    spree[0] |= {"reported": 40.001}
    batch = copies([*HABIT, *spree])
    knowns = batch.contexts["reports"][:, SRC]
    kept = knowns["counts"].any((1, 2))
    oldest = np.array([past["time"][0] for past in histories(batch, SRC)])[kept]
    assert np.ptp(oldest) > DAY
    assert (knowns["latest"][kept, OUTGOING] <= oldest).all()
