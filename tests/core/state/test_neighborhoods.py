from itertools import pairwise
from math import exp, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdgad_core.checksums import CHECKSUM_BYTES
from sdgad_core.errors import ModelError
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import (
    DAY,
    DST,
    HORIZONS,
    INCOMING,
    OUTGOING,
    SECOND,
    SRC,
    Layout,
    Repeat,
)
from sdgad_core.events.operations import Operation
from sdgad_core.events.updates import split
from sdgad_core.state import MemoryGraph
from sdgad_core.state.advance import advance
from sdgad_core.state.records import header, unpack
from tests.core.state.reference import Reference

MINUTE = 60 * SECOND
START = 20_000 * DAY
A, B, C, D = 1, 2, 3, 4


def layout_with(history, expiry=None):
    return Layout(("amount",), ("category",), history, expiry)


def events_of(rows):
    """From (id, src, dst, minute) and optionally an amount and a category."""
    events = np.zeros(len(rows), layout_with(1).event)
    for event, (id_, src, dst, minute, *features) in zip(events, rows, strict=True):
        event["id"], event["src"], event["dst"] = id_, src, dst
        event["time"] = START + minute * MINUTE
        event["numeric"], event["categorical"] = features or (1.0, 0)
    return events


def window(batch, row, side):
    stop, size = batch.contexts[row, side][["stop", "size"]].item()
    return batch.entries[stop - size : stop]


def observe(events, history, cuts=(), expiry=None):
    graph = MemoryGraph(layout_with(history, expiry), repeated=events["id"])
    edges = [0, *sorted(min(cut, len(events)) for cut in cuts), len(events)]
    return Batch.concatenate([graph.observe(events[a:b]) for a, b in pairwise(edges)])


def first_records(layout, events):
    graph = MemoryGraph(layout, repeated=events["id"])
    graph.observe(events)
    return graph.records


# Few ids, nodes and times, in any order: duplicates, self-loops, crowded instants and late events.
rows = st.tuples(
    st.integers(-20, 20),
    st.integers(0, 3),
    st.integers(0, 3),
    st.integers(0, 12),
    st.sampled_from([nan, 0.0, -3.5, 12.25, 1e9]),
    st.integers(0, 2),
)
copies = st.tuples(
    st.integers(0, 3),
    st.integers(0, 1),
    st.integers(0, 1),
    st.integers(0, 20),
    st.sampled_from([nan, 12.25, 12.25, 40.0]),
    st.just(0),
)
streams = st.lists(rows, min_size=1, max_size=60)
cuts = st.lists(st.integers(0, 60), max_size=6)


@given(streams, st.booleans(), st.integers(1, 4), cuts, st.sampled_from([None, None, 2 * MINUTE]))
@settings(max_examples=500, deadline=None, derandomize=True)
def test_any_stream_in_any_batches_matches_the_reference(stream, in_order, history, cuts, expiry):
    if expiry and not in_order:  # a late copy can outlive the record of its first
        stream = [(n, *row[1:]) for n, row in enumerate(stream)]
    assert_matches_the_reference(stream, in_order, history, cuts, expiry)


@given(st.lists(copies, min_size=20, max_size=60), st.booleans(), st.integers(1, 3), cuts)
@settings(max_examples=400, deadline=None, derandomize=True)
def test_any_repeats_in_any_batches_match_the_reference(stream, in_order, history, cuts):
    expiry = 3 * MINUTE if in_order and len(stream) % 2 else None
    assert_matches_the_reference(stream, in_order, history, cuts, expiry)


def assert_matches_the_reference(stream, in_order, history, cuts, expiry):
    events = events_of(sorted(stream, key=lambda row: row[3]) if in_order else stream)
    batch = observe(events, history, cuts, expiry)
    reference = Reference(layout_with(history, expiry))
    for row, event in enumerate(events):
        for side, expected in enumerate(reference.observe(event)):
            entries = window(batch, row, side)
            wanted = expected.pop("entries")
            for field in entries.dtype.names:
                found = entries[field].tolist()
                np.testing.assert_equal(found, [getattr(entry, field) for entry in wanted])
            found = batch.contexts[row, side]
            for field in {"first_seen", "late", "repeat"} & expected.keys():
                assert found[field] == expected.pop(field), field
            for field, value in expected.items():
                np.testing.assert_allclose(found[field], value, rtol=1e-6, atol=1e-5, err_msg=field)


@given(st.lists(rows, min_size=1, max_size=40, unique_by=lambda row: row[0]), st.randoms())
@settings(max_examples=100, deadline=None, derandomize=True)
def test_the_order_within_an_instant_changes_nothing(stream, random):
    def by_id(stream):
        events = events_of(sorted(stream, key=lambda row: row[3]))
        return observe(events, history=2)[np.argsort(events["id"])]

    first, second = by_id(stream), by_id(random.sample(stream, len(stream)))
    for row in range(len(stream)):
        for side in SRC, DST:
            assert window(first, row, side).tobytes() == window(second, row, side).tobytes()
    for field in "counts", "mean", "spread":
        np.testing.assert_allclose(first.contexts[field], second.contexts[field], atol=1e-6)


def test_a_context_holds_both_directions_strictly_before_the_event():
    """
    minute 0:  A ─1─▶ B
    minute 5:  C ─2─▶ A
    minute 9:  A ─3─▶ D    A ─4─▶ B
    """
    batch = observe(events_of([(1, A, B, 0), (2, C, A, 5), (3, A, D, 9), (4, A, B, 9)]), history=8)
    assert window(batch, 3, SRC)[["id", "peer", "outgoing"]].tolist() == [
        (1, B, True),
        (2, C, False),
    ]
    assert window(batch, 3, DST)["id"].tolist() == [1]
    counts = batch.contexts["counts"][3, SRC]
    assert counts[OUTGOING, 0] == pytest.approx(exp(-9 * MINUTE / HORIZONS[0]))
    assert counts[INCOMING, -1] == 1


def test_a_late_event_sees_its_own_past_and_still_enters_the_history():
    """Event 2 belongs between 1 and 3, but arrives after 3 and 4."""
    stream = [(1, A, B, 0), (3, A, B, 6), (4, A, B, 8), (2, A, B, 3), (5, A, B, 9)]
    late, on_time = observe(events_of(stream), 8), observe(events_of(sorted(stream)), 8)
    assert late.late.tolist() == [False, False, False, True, False]
    assert window(late, 3, SRC)["id"].tolist() == [1]
    assert window(late, 4, SRC)["id"].tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(late.contexts["counts"][3], on_time.contexts["counts"][1], atol=1e-7)


def test_an_event_older_than_all_that_is_retained_gets_the_oldest_summary_there_is():
    stream = [(n, A, B, 2 * n) for n in range(10)] + [(99, A, B, 3)]
    context = observe(events_of(stream), history=2).contexts[-1, SRC]
    assert (context["size"], context["late"], context["first_seen"]) == (0, True, START)
    assert context["counts"][OUTGOING, -1] == 7
    assert (context["counts"] <= 7).all()


@pytest.mark.parametrize("cuts", [(), range(60)], ids=["in one batch", "one by one"])
def test_a_repeat_counts_once_at_a_payee_whose_history_has_long_let_it_go(cuts):
    others = [(n, 100 + n, B, 1 + n) for n in range(2, 50)]
    stream = [(1, A, B, 0), *others, (1, A, B, 60), (99, C, B, 61)]
    batch = observe(events_of(stream), 4, cuts)
    assert batch.contexts["repeat"][-2].tolist() == [Repeat.SAME] * 2
    assert window(batch, -1, DST)["id"].tolist() == [46, 47, 48, 49]
    assert batch.contexts["counts"][-1, DST, INCOMING, -1] == 49


@pytest.mark.parametrize("cuts", [(), range(9)], ids=["in one batch", "one by one"])
def test_a_changed_repeat_has_the_context_that_it_would_have_had_as_the_only_copy(cuts):
    """An authorisation of 10, its capture and settlement of 12, and a correction back to 10."""
    others = [(2, A, C, 1, 3.0, 0), (3, D, B, 2, 4.0, 0)]
    later = [(1, A, B, minute, amount, 0) for minute, amount in ((5, 12.0), (6, 12.0), (7, 10.0))]
    batch = observe(events_of([(1, A, B, 0, 10.0, 0), *others, *later]), 8, cuts)
    assert batch.repeats[3:].tolist() == [Repeat.CHANGED, Repeat.SAME, Repeat.CHANGED]
    alone = observe(events_of([*others, later[0]]), 8)
    for side in SRC, DST:
        assert window(batch, 3, side).tobytes() == window(alone, 2, side).tobytes()
    for field in "first_seen", "counts", "mean", "spread":
        np.testing.assert_allclose(batch.contexts[field][3], alone.contexts[field][2], 1e-7, 1e-7)


def test_only_a_copy_from_before_the_first_is_late():
    stream = [(1, A, B, 5), (2, A, B, 9), (1, A, B, 5), (1, A, B, 4)]
    assert observe(events_of(stream), 8).late.tolist() == [False, False, False, True]


@pytest.mark.parametrize("size", [2, 99], ids=["one by one", "in one batch"])
def test_an_erased_account_knows_none_of_its_former_ids(size):
    layout, graph = layout_with(1), MemoryGraph(layout_with(1), repeated=range(9))
    stream = [(1, A, B, 0), (2, C, B, 1), (3, C, B, 2), (0, B, B, 3)]
    stream += [(4, C, B, 4), (5, C, B, 5), (1, A, B, 6)]
    operations = np.full(len(stream), Operation.SCORE, np.uint8)
    operations[3] = Operation.FORGET
    updates = split(layout, events_of(stream), operations)
    for start in range(0, 14, size):
        part = updates._make(column[start : start + size] for column in updates)
        found = advance(layout, part, graph)
    assert found.contexts["repeat"][-2:].tolist() == [Repeat.SAME, Repeat.NONE]


def test_an_account_that_was_idle_too_long_is_new_again_and_a_probe_does_not_make_it_so():
    graph = MemoryGraph(layout_with(8, expiry=10 * MINUTE))
    stream = [(1, A, B, 0), (2, A, C, 10), (3, A, C, 99), (4, A, B, 11)]
    batch = graph.observe(events_of(stream), probes=np.array([False, False, True, False]))
    assert batch.contexts["size"].tolist() == [[0, 0], [1, 0], [0, 0], [2, 0]]
    assert batch.contexts["first_seen"][3].tolist() == [START, START + 11 * MINUTE]
    assert not batch.contexts["counts"][2].any()


def test_a_merchants_record_is_bounded_however_crowded_its_instants():
    layout = layout_with(4)
    events = events_of([(n, 100 + n, A, n // 1000) for n in range(5000)])
    records = first_records(layout, events)
    assert len(records[A]) == header(layout).itemsize + 8 * layout.entry.itemsize + CHECKSUM_BYTES


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda value: b"\x03" + value[1:], "format 3"), (lambda value: value[:-1], "damaged")],
)
def test_a_record_that_cannot_be_read_is_refused(damage, message):
    layout = layout_with(4)
    records = first_records(layout, events_of([(1, A, B, 0)]))
    with pytest.raises(ModelError, match=message):
        unpack(layout, [damage(records[A])])


@given(streams, st.lists(st.integers(0, 59), max_size=70))
@settings(max_examples=60, deadline=None, derandomize=True)
def test_selected_events_keep_their_contexts(stream, picks):
    batch = observe(events_of(stream), history=3)
    picks = np.array(picks, int) % len(batch)
    selected = batch[picks]
    for place, row in enumerate(picks):
        for side in SRC, DST:
            assert window(selected, place, side).tobytes() == window(batch, row, side).tobytes()
