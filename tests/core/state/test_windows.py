"""Windows, against a plain recount of the events."""

from dataclasses import replace

import numpy as np
import pytest

from sdgad_core.events.layout import DAY, DST, HOUR, NO_NODE, SECOND, SRC, Layout, nodes_of
from sdgad_core.events.operations import Operation
from sdgad_core.events.updates import split
from sdgad_core.events.windows import CAP, Measure, Window
from sdgad_core.state import MemoryGraph
from sdgad_core.state.advance import advance

DEVICE, HOT = 2, 7
OVER = 640 * SECOND
WINDOWS = tuple(
    Window(role, over, *measure)
    for role in (SRC, DST, DEVICE)
    for over in (OVER, 5 * SECOND)
    for measure in [
        (Measure.COUNT,),
        (Measure.SUM, 0),
        (Measure.DISTINCT_PEERS,),
        (Measure.DISTINCT_CATEGORIES, 0),
        (Measure.DISTINCT_NODES, DST if role == DEVICE else DEVICE),
    ]
)
LAYOUT = Layout(("amount",), ("category",), history=4, entities=("device",), windows=WINDOWS)


def traffic(seed, size=1200):
    """Half of it goes to one payee. It has crowded instants, lulls, self-payments and gaps."""
    random = np.random.default_rng(seed)
    events = np.zeros(size, LAYOUT.event)
    events["id"] = random.integers(-(2**62), 2**62, size)
    events["src"] = random.zipf(1.1, size) % 300
    events["dst"] = np.where(random.random(size) < 0.5, HOT, random.integers(0, 40, size))
    events["dst"][random.random(size) < 0.05] = NO_NODE
    events["entities"][:, 0] = np.where(random.random(size) < 0.1, NO_NODE, random.zipf(1.3, size))
    events["entities"][events["entities"] > 0] += 1000
    gaps = random.choice([0, 1, SECOND, 5 * SECOND, HOUR], size, p=[0.4, 0.1, 0.3, 0.197, 0.003])
    gaps[500:700] = 0
    events["time"] = np.cumsum(gaps) - 300 * SECOND
    events["numeric"][:, 0] = random.integers(0, 50_000, size) / 100
    events["numeric"][random.random(size) < 0.1] = np.nan
    events["categorical"][:, 0] = random.integers(0, 100, size)
    return events


def recount(events, window, longer=0, later=0):
    """Over those that came before each event. The span may be `longer`, and end `later`."""
    nodes, times, values = nodes_of(events), events["time"], []
    for row, node in enumerate(nodes[:, window.role]):
        inside = (times >= times[row] - window.over - longer) & (times < times[row] + later)
        own = np.flatnonzero(inside[:row] & (nodes[:row, window.role] == node))
        match window.measure:
            case Measure.COUNT:
                value = len(own)
            case Measure.SUM:
                value = np.nansum(np.rint(events["numeric"][own, 0] * 100)) / 100
            case Measure.DISTINCT_CATEGORIES:
                value = min(len(set(events["categorical"][own, 0]) - {0}), CAP)
            case measure:
                peer = DST if window.role == SRC else SRC
                other = peer if measure == Measure.DISTINCT_PEERS else window.field
                value = min(len(set(nodes[own, other]) - {NO_NODE}), CAP)
        values.append(np.nan if node == NO_NODE else value)
    return np.array(values, float)


def measured(events, layout=LAYOUT, size=10_000, graph=None):
    graph = graph or MemoryGraph(layout, repeated=events["id"])
    cuts = range(0, len(events), size)
    return np.concatenate([graph.observe(events[at : at + size]).windows for at in cuts])


def assert_between(least, found, most, window):
    assert np.array_equal(np.isnan(least), np.isnan(found)), window
    assert not (found < least).any(), f"{window} omits events"
    assert not (found > most).any(), f"{window} reaches too far"


@pytest.mark.parametrize("seed", [1, 2])
def test_a_window_omits_nothing_and_is_at_most_a_32nd_too_long(seed):
    events = traffic(seed)
    found, inexact = measured(events), 0
    for column, window in zip(found.T, WINDOWS, strict=True):
        exact = recount(events, window)
        most = exact if window.measure.is_capped else recount(events, window, window.over // 32)
        assert_between(exact, column, most, window)
        inexact += np.sum(column > exact)
    assert inexact, "no bucket was ever cut by a window's edge"
    assert np.nanmax(found[:, WINDOWS.index(Window(DST, OVER, Measure.DISTINCT_PEERS))]) == CAP


def test_it_is_exact_while_the_history_reaches_back():
    events = traffic(0, 700)[:480]
    found = measured(events, replace(LAYOUT, history=256))
    assert np.bincount(events["dst"].clip(min=0))[HOT] > 200
    for column, window in zip(found.T, WINDOWS, strict=True):
        np.testing.assert_array_equal(column, recount(events, window))


def test_neither_batches_nor_the_order_within_an_instant_matter():
    events = traffic(3)
    whole = measured(events)
    for size in 1, 37:
        np.testing.assert_array_equal(measured(events, size=size), whole)
    shuffled = np.lexsort((np.random.default_rng(0).random(len(events)), events["time"]))
    np.testing.assert_array_equal(measured(events[shuffled]), whole[shuffled])


@pytest.mark.parametrize("seed", range(2))
def test_an_event_that_is_late_by_up_to_the_window_misses_nothing(seed):
    events = traffic(seed)
    random = np.random.default_rng(seed)
    delays = random.integers(0, OVER, len(events)) * (random.random(len(events)) < 0.1)
    events = events[np.argsort(events["time"] + delays, kind="stable")]
    for column, window in zip(measured(events, size=50).T, WINDOWS, strict=True):
        if window.over == OVER:
            later = 2 * OVER if window.measure.is_capped else OVER // 32
            most = recount(events, window, OVER * window.measure.is_capped or OVER // 32, later)
            assert_between(recount(events, window), column, most, window)


@pytest.mark.parametrize("most_late", [600 * SECOND, 5 * HOUR])
def test_an_event_that_is_later_still_finds_its_window_whole_or_missing(most_late):
    events, random = traffic(1), np.random.default_rng(0)
    delays = random.integers(0, most_late, len(events)) * (random.random(len(events)) < 0.2)
    events = events[np.argsort(events["time"] + delays, kind="stable")]
    found = measured(events, size=50)
    exact = np.column_stack([recount(events, window) for window in WINDOWS])
    assert not (found < exact).any()
    assert 0 < np.mean(np.isnan(found) & ~np.isnan(exact)) < 0.2


def test_a_lagging_producer_s_burst_sees_itself():
    events = np.concatenate([burst(1, 1500), burst(60)])
    events["src"], events["entities"][:, 0] = 100 + events["id"], 1000 + events["id"]
    measures = [(Measure.COUNT,), (Measure.DISTINCT_PEERS,), (Measure.DISTINCT_NODES, DEVICE)]
    layout = replace(LAYOUT, windows=tuple(Window(DST, OVER, *each) for each in measures))
    assert measured(events, layout)[-1].tolist() == [59, 59, 59]


def burst(count, start=0):
    events = np.zeros(count, LAYOUT.event)
    events["id"], events["src"], events["dst"] = np.arange(start, start + count), 1, 2
    events["time"], events["numeric"], events["entities"] = events["id"] * SECOND, 33.33, 9
    return events


COUNT = replace(LAYOUT, windows=(Window(SRC, OVER, Measure.COUNT), Window(SRC, OVER, Measure.SUM)))


@pytest.mark.parametrize("first", [0, 17])
def test_a_changed_repeat_counts_neither_itself_nor_its_first_copy(first):
    events = np.concatenate([burst(20), burst(1, first), burst(1, 21)])
    events["time"][20], events["numeric"][20] = 20 * SECOND, 1000
    for size in 1, 100:
        assert measured(events, COUNT, size)[-2:].tolist() == [[19, 633.27], [20, 666.6]]


def test_a_new_window_starts_from_the_history_and_a_dropped_one_leaves_nothing():
    graph = MemoryGraph(replace(COUNT, windows=()))
    graph.observe(burst(20))
    bare = len(graph.records[1])
    counting = MemoryGraph(COUNT)
    counting.records = graph.records
    assert counting.observe(burst(10, 20)).windows[:, 0].tolist() == list(range(5, 15))
    assert len(graph.records[1]) > bare
    graph.observe(burst(1, 30))
    assert len(graph.records[1]) == bare


def test_a_quiet_account_keeps_no_buckets():
    events = burst(50)
    events["time"] *= 2 * 3600
    with_windows, without = MemoryGraph(COUNT), MemoryGraph(replace(COUNT, windows=()))
    with_windows.observe(events), without.observe(events)
    assert with_windows.records == without.records


def test_erasure_and_expiry_empty_a_window():
    graph = MemoryGraph(COUNT)
    graph.observe(burst(20))
    advance(COUNT, split(COUNT, burst(1, 20), np.array([Operation.FORGET], np.uint8)), graph)
    assert graph.observe(burst(2, 21)).windows[:, 0].tolist() == [0, 1]
    events = np.concatenate([burst(20), burst(2, 100)])
    assert measured(events, replace(COUNT, expiry=60 * SECOND))[-2:, 0].tolist() == [0, 1]


def test_reports_count_from_when_they_are_known_up_to_the_cap():
    """The oldest payments are reported last, so the ledger's own rows do not hold the latest."""
    windows = Window(DST, DAY, Measure.REPORTS), Window(SRC, DAY, Measure.REPORTS)
    layout, random = replace(LAYOUT, windows=windows), np.random.default_rng(0)
    events = burst(400)
    events["src"], events["time"] = 100 + events["id"], events["id"] * HOUR // 4
    reports = np.zeros(230, layout.report)
    for field in "id", "src", "dst", "time", "entities":
        reports[field] = np.append(events[:200][::-1], events[:30])[field]
    reports["fraud"][:200] = True
    known = np.sort(random.integers(50 * HOUR, 90 * HOUR, 200))
    reports["labeled_at"] = reports["due"] = np.append(known, np.full(30, 91 * HOUR))
    graph, found = MemoryGraph(layout), []
    for start in range(0, 400, 25):
        some = events[start : start + 25]
        due, reports = np.split(reports, [reports["due"].searchsorted(some["time"][-1])])
        found += graph.observe(some, reports=due).windows.tolist()
    standing = [known[: 170 if time > 91 * HOUR else 200] for time in events["time"]]
    counts = [
        np.sum((k >= t - DAY) & (k < t)) for k, t in zip(standing, events["time"], strict=True)
    ]
    assert found == [[min(count, CAP), 0] for count in counts]
    assert max(counts) > 100
    assert 0 < counts[-1] < CAP
