"""Each kind of reason about an entity, against a stand-in for a model that minds only that."""

import numpy as np
import pytest

from sdgad_core.events.layout import DAY, HORIZONS, HOUR, INCOMING, SRC
from tests.core.reasons.toy_models import (
    DEVICE,
    HABIT,
    burst,
    copies,
    histories,
    many_peers,
    only_reason,
    payment,
    reasons,
)

FARM = "emulator-4f2a"
OWN = [record | {"device": "phone"} for record in HABIT]


def crowd(size, hours):
    """Each pays once with the farm's device, in the hours before day 10."""
    days = 10 - np.linspace(hours, 0, size, endpoint=False) / 24
    return [payment(day, card=str(day), shop=str(day), device=FARM) for day in days]


def on_the_farm(*records, day=10):
    return [*sorted(records, key=lambda record: record["at"]), payment(day, device=FARM)]


def unfamiliar(batch):
    pairs = zip(batch.events["src"], histories(batch, DEVICE), strict=True)
    return np.array([float(src not in past["peer"]) for src, past in pairs])


def young(batch):
    return 1.0 * (batch.events["time"] - batch.contexts["first_seen"][:, DEVICE] < DAY)


def busy(batch):
    return batch.contexts["counts"][:, DEVICE, INCOMING, HORIZONS.index(HOUR)].astype(float)


def test_a_device_that_serves_many_payers():
    again = [record | {"at": record["at"] + 1} for record in crowd(14, hours=20)]
    records = on_the_farm(*OWN, *crowd(14, hours=20), *again)
    assert only_reason(records, many_peers(DEVICE), history=32) == (
        ("shared_entity", "device", "4f2a", None, 14, None, "everyone", None),
        "this device (4f2a) paid for 14 accounts in the last 24 hours",
    )


@pytest.mark.parametrize(
    ("size", "hours", "served", "fields"),
    [
        (8, 0.5, "8 accounts in the last hour", (3600, False, None)),
        (9, 0.5, "at least 8 accounts in the last hour", (3600, True, None)),
        (20, 20, "at least 8 accounts in the last 24 hours", (86_400, True, None)),
        (20, 100, "4 accounts in the last 24 hours", (86_400, False, None)),
        (5, 200, "5 accounts in its last 5 events", (None, False, 5)),
    ],
)
def test_payers_are_counted_as_far_as_the_history_reaches(size, hours, served, fields):
    (reason,) = reasons(on_the_farm(*OWN, *crowd(size, hours)), many_peers(DEVICE))
    assert reason.text == f"this device (4f2a) paid for {served}"
    assert (reason.period, reason.at_least, reason.out_of) == fields


def test_a_late_event_cannot_tell_how_far_the_history_reaches():
    records = [*OWN, *crowd(6, hours=20), payment(9.5, device=FARM)]
    (reason,) = reasons(records, many_peers(DEVICE))
    assert reason.text == "this device (4f2a) paid for at least 3 accounts in the last 24 hours"


def test_a_crowd_is_told_once_though_it_is_also_a_burst_and_new():
    found = reasons(on_the_farm(*OWN, *crowd(6, 0.1)), lambda b: busy(b) + young(b) + unfamiliar(b))
    assert [reason.kind for reason in found] == ["shared_entity"]


def test_a_couple_may_share_a_device():
    records = [payment(day, card=["ann", "bob"][day % 2], device=FARM) for day in range(11)]
    assert reasons(records, many_peers(DEVICE)) == []


def test_the_ordinary_device_made_the_payers_payments_and_no_others():
    received = payment(8.5, card="deli", shop="ann")
    batch = copies(on_the_farm(*OWN, received, *crowd(6, 20)), history=32)
    payer, device = histories(batch, SRC)[-1], histories(batch, DEVICE)[-1]
    assert device["id"].tolist() == payer["id"][payer["outgoing"]].tolist()
    assert set(device[["peer", "outgoing"]].tolist()) == {(batch.events["src"][0], False)}
    assert batch.contexts["counts"][-1, DEVICE, :, -1].tolist() == [10, 0]
    assert batch.contexts["first_seen"][-1, DEVICE] == device["time"][0]


@pytest.mark.parametrize(
    ("earlier", "mind", "text", "fields"),
    [
        ([], young, "is new", (0, 0, 0)),
        ([("ann", 9.875)], young, "was first seen 3 h earlier", (1, 1, 3 * 3600)),
        (
            [("bob", 5)],
            unfamiliar,
            "is new to this card, after 1 payment for others",
            (0, 1, 432e3),
        ),
        (
            [("ann", 0), *(("bob", day) for day in range(2, 10))],
            unfamiliar,
            "paid only for other accounts in its last 8 events",
            (0, 8, 864e3),
        ),
    ],
)
def test_a_device_that_is_new_or_new_to_the_payer(earlier, mind, text, fields):
    uses = [payment(day, card=card, device=FARM) for card, day in earlier]
    (reason,) = reasons(on_the_farm(*OWN, *uses), mind)
    assert (reason.kind, reason.value, reason.unusual_for) == ("new_entity", "4f2a", "src")
    assert reason.text == f"this device (4f2a) {text}"
    assert (reason.count, reason.out_of, reason.period) == fields


@pytest.mark.parametrize(
    "records",
    [on_the_farm(), on_the_farm(payment(9.9, device=FARM)), [*OWN, payment(10)]],
    ids=["a first payment", "as young as the payer", "missing"],
)
def test_a_device_that_is_not_new(records):
    assert reasons(records, young) == []


def test_a_short_value_is_shown_as_it_is():
    assert only_reason([*OWN, payment(10, device="d7")], young)[1] == "this device (d7) is new"


def test_a_device_in_a_burst_of_anothers_payments():
    bobs = [record | {"card": "bob", "device": "phone"} for record in burst(10 - 4 / 1440, 4)]
    assert only_reason([*OWN, *bobs, payment(10, device="phone")], busy) == (
        ("entity_velocity", "device", 60, 86_376, 4, None, "entity", 86_376),
        "this device (hone) had 4 events in the last 4 min; before that, one every 24 h",
    )


@pytest.mark.parametrize("size", [5, 30], ids=["within the history", "beyond it"])
def test_a_payers_burst_is_told_once_and_undone_at_their_device_too(size):
    records = [*OWN, *(record | {"device": "phone"} for record in burst(10, size))]
    assert only_reason(records, busy)[0][:2] == ("velocity", "card")
    batch = copies(records)
    for payer, device in zip(histories(batch, SRC), histories(batch, DEVICE), strict=True):
        assert device["time"].tolist() == payer["time"].tolist()
    assert busy(batch)[0] > 3 > 0.1 > busy(batch)[-1]
