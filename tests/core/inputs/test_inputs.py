import math
from dataclasses import replace

import numpy as np
import pytest

from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import DAY, DST, HOUR, SECOND, SRC, Layout
from sdgad_core.inputs import clock
from sdgad_core.inputs.numeric import _standardised
from tests.core.traffic import LAYOUT, START, batch_of, prepared, traffic, untrained

SMALL = Layout(("amount",), ("category",), history=4)
A, B, C, D = 1, 2, 3, 4
FOOD, FUEL = 11, 12


def columns_of(preparation, events):
    """By name and unscaled: those of the summary, and those of each entry."""
    batch, names, rows = batch_of(events, preparation.layout), preparation.columns, preparation.rows
    (summary,) = preparation.summaries(batch)
    summary = summary[np.append(rows["event"], rows["context"])]
    return (
        dict(zip(names.event + names.context, summary, strict=True)),
        dict(zip(names.entries, preparation(batch).entries, strict=True)),
    )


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
    preparation = prepared(events, np.zeros(5, bool), SMALL, with_entries=True)
    preparation.fitted = preparation.fitted._replace(center=np.zeros(1), scale=np.ones(1))
    return [
        {name: block[..., -1] for name, block in columns.items()}
        for columns in columns_of(preparation, events)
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
    assert np.expm1((age + 1) * 6.5).tolist() == pytest.approx([4, 3, 2], abs=1e-4)
    assert np.expm1((gap + 1) * 6.5).tolist() == pytest.approx([1, 1, 2], abs=1e-4)


def test_an_endpoints_rhythm_comes_from_the_gaps_between_its_entries(summary):
    assert np.expm1(summary["since_sent"]).tolist() == pytest.approx([2, 1])
    assert np.expm1(summary["since_received"]).tolist() == pytest.approx(
        [280 * 86_400] * 2, rel=1e-5
    )
    assert np.expm1(summary["usual_gap"]).tolist() == pytest.approx([1, 0])
    assert summary["gap_deviation"].tolist() == pytest.approx([0, 0])


def test_peers_are_counted_in_both_histories(entries, summary):
    own, shared = entries["in_own_history"], entries["in_other_history"]
    assert not entries["met"].any()
    assert np.exp(own[1:, SRC]).tolist() == pytest.approx([1, 2, 2])  # B, C, C among B, C, C
    assert np.expm1(shared[1:, SRC]).tolist() == pytest.approx([0, 1, 1])  # B, C, C among C
    assert np.expm1(shared[-1, DST]).item() == pytest.approx(2)  # C among B, C, C
    assert np.expm1(summary["shared_peers"]).tolist() == pytest.approx([2, 1])
    assert summary["distinct_peers"].tolist() == pytest.approx([2 / 3, 1])
    assert summary["repeated_peers"].tolist() == pytest.approx([1 / 2, 0])


def test_a_number_is_set_against_the_endpoints_usual(summary):
    assert summary["usual:amount"][SRC].item() == pytest.approx(math.asinh(10))
    assert summary["highest_value:amount"].tolist() == pytest.approx([math.asinh(10)] * 2)
    assert summary["against_usual:amount"][SRC] > 3
    assert (
        summary["against_usual:amount"][DST] == 0
    )  # D has received nothing: it has no usual amount
    assert summary["no_usual:amount"].tolist() == [0, 1]


def test_the_quick_asinh_is_numpys():
    values = np.float32([0, 1e-30, -1e-4, 0.5, -3, 1e6, -1e18])
    found = [16 * _standardised(value, 0.0, 16.0) for value in values]
    np.testing.assert_allclose(found, np.arcsinh(values), rtol=1e-6, atol=0)
    assert _standardised(np.float32(math.nan), 0.0, 16.0) == 0


def test_a_category_is_set_against_each_endpoints_history(summary):
    assert summary["share_same:category"].tolist() == pytest.approx([1 / 3, 1])
    assert np.expm1(summary["since_same:category"]).tolist() == pytest.approx([4, 1])


def test_six_in_the_morning_is_a_quarter_turn(summary):
    found = [summary[f"time_of_day_{part}"][SRC] for part in ("sine", "cosine")]
    assert found == pytest.approx([1, 0], abs=1e-6)


def test_an_hour_is_quiet_only_if_training_covered_it():
    """Three days from Thursday 00:00 have events from noon to midnight."""
    hours = np.arange(72).repeat(200)
    by_hour = clock.fit(HOUR * hours[hours % 24 >= 12])
    friday_night, friday_evening, tuesday = by_hour[[24 + 3, 24 + 18, 5 * 24]]
    assert friday_night < -2
    assert friday_evening > 0.4
    assert tuesday == 0


def test_categories_are_rated_by_training_and_unseen_ones_are_neutral():
    events, _ = traffic(400, SMALL)
    events["categorical"][:, 0] = [FOOD] * 300 + [FUEL] * 100
    preparation = prepared(events, np.arange(400) >= 360, SMALL)
    events["categorical"][:3, 0] = [FOOD, FUEL, 999]
    summary, _ = columns_of(preparation, events[:3])
    rarity, risk = summary["rarity:category"][SRC], summary["risk:category"][SRC]
    assert rarity[0] < rarity[1] < rarity[2]
    assert np.sign(risk).tolist() == [-1, 1, 0]


def test_only_the_time_of_the_week_depends_on_the_date():
    preparation = untrained(encoder="tcl").preparation
    events, _ = traffic(200)
    inputs = preparation(batch_of(events))
    events["time"] -= 4000 * 7 * DAY  # to before 1970
    np.testing.assert_equal(preparation(batch_of(events)), inputs)


def test_a_feature_reaches_only_its_own_columns():
    preparation, fee = untrained().preparation, LAYOUT.numeric.index("fee")
    events, _ = traffic(200)
    before, _ = columns_of(preparation, events)
    events["numeric"][:, fee] *= 3
    after, _ = columns_of(preparation, events)
    changed = [name for name in before if not np.array_equal(before[name], after[name])]
    assert {"value:fee", "usual:fee", "highest_value:fee"} <= set(changed)
    for name in changed:
        assert name.endswith(":fee")


def test_padding_shows_nothing_of_other_accounts():
    preparation = untrained(encoder="tcl").preparation
    batch = batch_of(traffic(60)[0])
    inputs = preparation(batch)
    assert 0 < inputs.present.mean() < 0.5
    assert not inputs.entries[:, inputs.present == 0].any()

    for row in range(len(batch)):
        events, contexts = batch.events[row : row + 1], batch.contexts[row : row + 1]
        blanked = np.zeros_like(batch.entries)
        for stop, size in contexts[0][["stop", "size"]]:
            blanked[stop - size : stop] = batch.entries[stop - size : stop]
        found = preparation(Batch(events, contexts, blanked))
        np.testing.assert_equal(found[:3], preparation(Batch(events, contexts, batch.entries))[:3])


@pytest.mark.parametrize("numeric", [(), ("a",), ("a", "b", "c")])
@pytest.mark.parametrize("categorical", [(), ("x", "y")])
def test_inputs_have_their_declared_widths(numeric, categorical):
    layout = replace(LAYOUT, numeric=numeric, categorical=categorical)
    events, _ = traffic(5, layout)
    preparation = prepared(events, np.zeros(5, bool), layout, with_entries=True)
    inputs = preparation(batch_of(events, layout))
    assert inputs.event.shape == (preparation.widths.event, 2, 5)
    assert inputs.context.shape == (preparation.widths.context, 2, 5)
    assert inputs.entries.shape == (preparation.widths.entries, layout.history, 2, 5)
