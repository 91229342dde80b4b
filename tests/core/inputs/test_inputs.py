import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from sdgad_core.events.layout import DAY, DST, HOUR, SECOND, SRC, Layout
from sdgad_core.inputs import Preparation
from sdgad_core.inputs.clock import ClockInputs
from sdgad_core.inputs.history import History
from sdgad_core.inputs.numeric import _asinh
from sdgad_core.inputs.tensors import TensorBatch
from tests.core.traffic import LAYOUT, START, tensors_of, traffic, untrained

SMALL = Layout(("amount",), ("category",), history=4)
A, B, C, D = 1, 2, 3, 4
FOOD, FUEL = 11, 12


def columns_of(preparation, events):
    """By name: those of the summary, and those of each entry."""
    history = History(tensors_of(events, preparation.layout), preparation.layout.history)
    event, context = preparation.summary(history)
    return event | context, preparation.entries(history)


@pytest.fixture
def last_event():
    """The columns of the last event here, with its axis taken out.

    second  0      1      2      3      4
            A → B  A → C  A → C  D → C  A → D
    amount  10     10     10     10     1000
            food   fuel   fuel   food   food
    """
    pairs = [(A, B), (A, C), (A, C), (D, C), (A, D)]
    events = np.zeros(5, SMALL.event)
    events["id"], events["time"] = range(5), START + 6 * HOUR + SECOND * np.arange(-4, 1)
    events["src"], events["dst"] = np.transpose(pairs)
    events["numeric"][:, 0] = [10, 10, 10, 10, 1000]
    events["categorical"][:, 0] = [FOOD, FUEL, FUEL, FOOD, FOOD]
    return [
        {name: block[..., -1] for name, block in columns.items()}
        for columns in columns_of(Preparation(SMALL, detailed=True), events)
    ]


@pytest.fixture
def summary(last_event):
    return last_event[0]


@pytest.fixture
def entries(last_event):
    assert last_event[1]["present"].T.tolist() == [[0, 1, 1, 1], [0, 0, 0, 1]]
    return last_event[1]


def test_ages_and_gaps_keep_their_seconds_in_a_present_day_time(entries):
    outgoing, age, gap = (entries[name][1:, SRC] for name in ("outgoing", "age", "gap"))
    assert outgoing.tolist() == [1, 1, 1]
    assert ((age + 1) * 6.5).expm1().tolist() == pytest.approx([4, 3, 2], abs=1e-4)
    assert ((gap + 1) * 6.5).expm1().tolist() == pytest.approx([1, 1, 2], abs=1e-4)


def test_an_endpoints_rhythm_comes_from_the_gaps_between_its_entries(summary):
    assert summary["since_sent"].expm1().tolist() == pytest.approx([2, 1])
    assert summary["since_received"].expm1().tolist() == pytest.approx([280 * 86_400] * 2, rel=1e-5)
    assert summary["usual_gap"].expm1().tolist() == pytest.approx([1, 0])
    assert summary["gap_deviation"].tolist() == pytest.approx([0, 0])


def test_peers_are_counted_in_both_histories(entries, summary):
    own, shared = entries["in_own_history"], entries["in_other_history"]
    assert not entries["met"].any()
    assert own[1:, SRC].exp().tolist() == pytest.approx([1, 2, 2])  # B, C, C among B, C, C
    assert shared[1:, SRC].expm1().tolist() == pytest.approx([0, 1, 1])  # B, C, C among C
    assert shared[-1, DST].expm1().item() == pytest.approx(2)  # C among B, C, C
    assert summary["shared_peers"].expm1().tolist() == pytest.approx([2, 1])
    assert summary["distinct_peers"].tolist() == pytest.approx([2 / 3, 1])
    assert summary["repeated_peers"].tolist() == pytest.approx([1 / 2, 0])


def test_a_number_is_set_against_the_endpoints_usual(summary):
    assert summary["usual"][0, SRC].item() == pytest.approx(math.asinh(10))
    assert summary["highest_value"][0].tolist() == pytest.approx([math.asinh(10)] * 2)
    assert summary["against_usual"][0, SRC] > 3
    assert summary["against_usual"][0, DST] == 0  # D has received nothing: it has no usual amount
    assert summary["no_usual"][0].tolist() == [0, 1]


def test_the_vectorised_asinh_is_torchs():
    values = torch.tensor([0, 1e-30, -1e-4, 0.5, -3, 1e6, -1e18, math.nan])
    torch.testing.assert_close(_asinh(values), values.asinh(), rtol=1e-6, atol=0, equal_nan=True)


def test_a_category_is_set_against_each_endpoints_history(summary):
    assert summary["share_same"][0].tolist() == pytest.approx([1 / 3, 1])
    assert summary["since_same"][0].expm1().tolist() == pytest.approx([4, 1])


def test_six_in_the_morning_is_a_quarter_turn(summary):
    assert summary["time_of_day"].flatten().tolist() == pytest.approx([1, 0], abs=1e-6)


def test_an_hour_is_quiet_only_if_training_covered_it():
    """Three days from Thursday 00:00 have events from noon to midnight."""
    hours = torch.arange(72).repeat_interleave(200)
    clock = ClockInputs()
    clock.fit(HOUR * hours[hours % 24 >= 12])
    friday_night, friday_evening, tuesday = clock.traffic[[24 + 3, 24 + 18, 5 * 24]]
    assert friday_night < -2
    assert friday_evening > 0.4
    assert tuesday == 0


def test_categories_are_rated_by_training_and_unseen_ones_are_neutral():
    events, _ = traffic(400, SMALL)
    events["categorical"][:, 0] = [FOOD] * 300 + [FUEL] * 100
    preparation = Preparation(SMALL, detailed=False)
    preparation.fit(tensors_of(events, SMALL), torch.arange(400) >= 360)
    events["categorical"][:3, 0] = [FOOD, FUEL, 999]
    summary, _ = columns_of(preparation, events[:3])
    rarity, risk = summary["rarity"].flatten(), summary["risk"].flatten()
    assert rarity[0] < rarity[1] < rarity[2]
    assert risk.sign().tolist() == [-1, 1, 0]


def test_only_the_time_of_the_week_depends_on_the_date():
    preparation = untrained(encoder="tcl").preparation
    events, _ = traffic(200)
    inputs = preparation(tensors_of(events))
    events["time"] -= 4000 * 7 * DAY  # to before 1970
    torch.testing.assert_close(preparation(tensors_of(events)), inputs, rtol=0, atol=0)


def test_a_feature_reaches_only_its_own_columns():
    preparation, fee = untrained().preparation, LAYOUT.numeric.index("fee")
    events, _ = traffic(200)
    before, _ = columns_of(preparation, events)
    events["numeric"][:, fee] *= 3
    after, _ = columns_of(preparation, events)
    changed = [name for name in before if not before[name].equal(after[name])]
    assert {"value", "usual", "highest_value"} <= set(changed)
    for name in changed:
        assert (before[name] != after[name]).flatten(1).any(1).nonzero().tolist() == [[fee]]


def test_padding_shows_nothing_of_other_accounts():
    preparation = untrained(encoder="tcl").preparation
    batch = tensors_of(traffic(60)[0])
    inputs = preparation(batch)
    assert 0 < inputs.topology.present.mean() < 0.5
    assert not inputs.entries[inputs.topology.present == 0].any()

    for row in range(len(batch)):
        one = batch[row : row + 1]
        seen = torch.zeros(len(batch.entries.time), dtype=torch.bool)
        for stop, size in zip(one.events.stop, one.events.size, strict=True):
            seen[stop - size : stop] = True
        blanked = batch.entries._make(column.masked_fill(~seen, 0) for column in batch.entries)
        found = preparation(TensorBatch(one.events, blanked))
        torch.testing.assert_close(found[:3], preparation(one)[:3], rtol=0, atol=0)


@pytest.mark.parametrize("numeric", [(), ("a",), ("a", "b", "c")])
@pytest.mark.parametrize("categorical", [(), ("x", "y")])
def test_inputs_have_their_declared_widths(numeric, categorical):
    layout = replace(LAYOUT, numeric=numeric, categorical=categorical)
    preparation = Preparation(layout, detailed=True)
    inputs = preparation(tensors_of(traffic(5, layout)[0], layout))
    assert inputs.event.shape == (2, 5, preparation.widths.event)
    assert inputs.context.shape == (2, 5, preparation.widths.context)
    assert inputs.entries.shape == (layout.history, 2, 5, preparation.widths.entries)
