"""Reports as state, against a recount of every label from scratch."""

from dataclasses import replace
from itertools import pairwise, permutations
from math import exp

import numpy as np
import pytest

from sdgad_core.errors import ModelError
from sdgad_core.events.layout import (
    DAY,
    DST,
    HOUR,
    INCOMING,
    MARKED,
    NO_NODE,
    OUTGOING,
    REPORT_HORIZONS,
    SRC,
    Layout,
    nodes_of,
    widened,
)
from sdgad_core.events.operations import Operation
from sdgad_core.events.updates import split
from sdgad_core.state import MemoryGraph
from sdgad_core.state.advance import advance
from sdgad_core.state.records import last_active
from sdgad_io.datasets.reports import reports_on

LAYOUT = Layout(("amount",), (), history=8, expiry=100 * DAY, entities=("device",))
A, B, SHOP, PHONE = 1, 2, 3, 4


def payments(*rows):
    """Each is an id, a payer, a payee, a device and a day."""
    events = np.zeros(len(rows), LAYOUT.event)
    events["id"], events["src"], events["dst"], events["entities"][:, 0], days = zip(
        *rows, strict=True
    )
    events["time"] = np.multiply(days, DAY)
    return events


def labels(event, *verdicts):
    """Each is whether it is fraud, and a day."""
    fraud, days = map(np.array, zip(*verdicts, strict=True))
    return reports_on(LAYOUT, event.repeat(len(days)), fraud, days * DAY)


def known_on(day, graph):
    """Of A, the shop and the phone."""
    return graph.observe(payments((99, A, SHOP, PHONE, day)), np.ones(1, bool)).contexts["reports"][
        0
    ]


def ever(known):
    return known["counts"][..., -1].sum(-1).tolist()


@pytest.fixture
def paid():
    graph, event = MemoryGraph(LAYOUT), payments((7, A, SHOP, PHONE, 0))
    graph.observe(event)
    return graph, event


def tell(graph, reports):
    graph.observe(np.zeros(0, LAYOUT.event), reports=reports)


def test_a_report_reaches_each_of_its_nodes_from_just_after_its_time(paid):
    graph, event = paid
    tell(graph, labels(event, (True, 5)))
    assert ever(known_on(4, graph)) == ever(known_on(5, graph)) == [0, 0, 0]
    known = known_on(7, graph)
    decayed = pytest.approx([exp(-2 * DAY / horizon) for horizon in REPORT_HORIZONS])
    for role, side in enumerate([OUTGOING, INCOMING, INCOMING]):
        assert known["counts"][role, side].tolist() == decayed
        assert not known["counts"][role, 1 - side].any()
    assert known["marks"].tolist() == known["this_week"].tolist() == [1, 1, 1]
    assert known_on(13, graph)["this_week"].tolist() == [0, 0, 0]


def test_a_label_that_is_dated_before_its_payment_is_not_seen_by_it():
    event = payments((7, A, SHOP, PHONE, 3))
    graph = MemoryGraph(LAYOUT)
    tell(graph, labels(event, (True, 1)))
    assert ever(graph.observe(event).contexts["reports"][0]) == [0, 0, 0]
    assert known_on(4, graph)["marks"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("verdicts", "since"),
    [
        ([(True, 1), (True, 1), (True, 4)], 1),
        ([(True, 1), (False, 2), (True, 1)], None),
        ([(True, 1), (False, 2), (True, 3)], 3),
        ([(False, 1), (True, 2), (True, 3)], 2),
        ([(True, 1), (True, 2), (False, 3)], None),
    ],
)
def test_the_latest_label_stands_once_in_any_order(verdicts, since):
    event = payments((7, A, SHOP, PHONE, 0))
    for order in permutations(verdicts):
        graph = MemoryGraph(LAYOUT)
        graph.observe(event)
        for verdict in order:
            tell(graph, labels(event, verdict))
        known = known_on(6, graph)
        assert ever(known) == known["marks"].tolist() == [since is not None] * 3
        daily = exp(since - 6) if since else 0
        assert known["counts"][SRC, OUTGOING, 0] == pytest.approx(daily)


def test_an_event_is_late_only_if_it_may_lack_a_report_that_it_should_see(paid):
    graph, event = paid

    def late_on(day):
        return graph.observe(payments((99, A, SHOP, PHONE, day)), np.ones(1, bool)).late.item()

    tell(graph, labels(event, (True, 2)))
    assert not late_on(1)
    tell(graph, labels(event, (False, 4)))
    assert (late_on(3), late_on(5)) == (True, False)
    others = payments(*((10 + n, B, SHOP, NO_NODE, 0) for n in range(MARKED + 1)))
    tell(
        graph, reports_on(LAYOUT, others, np.ones(len(others), bool), np.full(len(others), 7 * DAY))
    )
    assert (late_on(6), late_on(8)) == (True, False)
    assert known_on(8, graph)["at_least"].tolist() == [False, True, False]


def test_a_missing_payee_or_device_has_no_record_and_no_reports():
    graph = MemoryGraph(LAYOUT, repeated=[1, 2])
    events = payments(*((n, payer, NO_NODE, NO_NODE, n) for n, payer in ((1, A), (2, B), (3, A))))
    batch = graph.observe(events, reports=labels(events[:1], (True, 1)))
    assert graph.records.keys() == {A, B}
    assert batch.contexts["size"].tolist() == [[0, 0, 0], [0, 0, 0], [1, 0, 0]]
    assert ever(batch.contexts["reports"][2]) == [1, 0, 0]
    assert graph.observe(events[:1]).repeats.tolist() == [1]


def test_a_node_that_was_never_reported_keeps_the_same_record(paid):
    graph, _ = paid
    graph.observe(other := payments((8, B, SHOP, NO_NODE, 1)))
    before = dict(graph.records)
    tell(graph, labels(other, (True, 2)))
    assert [node for node in before if graph.records[node] != before[node]] == [SHOP, B]


def test_forgetting_a_node_takes_its_reports_and_labels_and_no_others(paid):
    graph, event = paid
    tell(graph, labels(event, (True, 1)))
    request = payments((0, SHOP, SHOP, NO_NODE, 2))
    advance(LAYOUT, split(LAYOUT, request, np.array([Operation.FORGET], np.uint8)), graph)
    assert not graph.records[SHOP]
    assert len(graph._labels) == 2
    assert ever(known_on(3, graph)) == [1, 0, 1]
    tell(graph, labels(event, (False, 4)))  # which has nothing left to take from the shop
    assert ever(known_on(5, graph)) == [0, 0, 0]


def test_reports_expire_with_their_node_and_do_not_keep_it_alive(paid):
    graph, event = paid
    tell(graph, labels(event, (True, 90)))
    assert last_active(LAYOUT, [graph.records[SHOP]]).tolist() == [0]
    assert ever(known_on(100, graph)) == [1, 1, 1]
    assert ever(known_on(101, graph)) == [0, 0, 0]
    graph.observe(payments((8, A, B, NO_NODE, 101)))
    assert ever(known_on(102, graph)) == [0, 0, 0]
    assert len(graph._labels) == 2


def test_a_report_counts_at_nodes_that_never_saw_its_payment():
    graph = MemoryGraph(LAYOUT)
    tell(graph, labels(payments((7, A, SHOP, NO_NODE, 1)), (True, 2)))
    assert ever(known_on(3, graph)) == [1, 1, 0]
    assert last_active(LAYOUT, [graph.records[SHOP]]).tolist() == [DAY]


def test_a_payment_to_oneself_is_reported_once():
    graph, event = MemoryGraph(LAYOUT), payments((7, A, A, NO_NODE, 0))
    graph.observe(event)
    tell(graph, labels(event, (True, 1)))
    assert known_on(2, graph)["counts"][SRC, :, -1].tolist() == [0, 1]


def test_a_record_gains_a_feature_and_keeps_its_history_and_reports(paid):
    graph, event = paid
    tell(graph, labels(event, (True, 1)))
    wide = replace(LAYOUT, numeric=("amount", "fee"), categorical=("town",))
    grown, whole = MemoryGraph(wide), MemoryGraph(wide)
    grown.records = dict(graph.records)
    whole.observe(widened(event, wide.event))
    tell_wide = labels(event, (True, 1))
    whole.observe(np.zeros(0, wide.event), reports=tell_wide)
    later = widened(payments((8, A, SHOP, PHONE, 2)), wide.event)
    found, expected = grown.observe(later), whole.observe(later)
    assert found.contexts.tobytes() == expected.contexts.tobytes()
    assert grown.records == whole.records
    graph.records = grown.records
    with pytest.raises(ModelError, match="does not fit"):
        graph.observe(event)


def recount(event, role, window, reports):
    node, now = nodes_of(event[None])[0, role], event["time"]
    standing = {}
    for report, nodes in zip(reports, nodes_of(reports).tolist(), strict=True):
        if report["due"] < now and node != NO_NODE and node in nodes:
            if report["fraud"]:
                standing.setdefault(report["id"], (report, nodes[SRC] == node))
            else:
                standing.pop(report["id"], None)
    counts = np.zeros((2, len(REPORT_HORIZONS)))
    for report, outgoing in standing.values():
        counts[int(outgoing)] += np.exp((report["due"] - now) / np.array(REPORT_HORIZONS))
    return counts, sum((id_ in standing) << back for back, id_ in enumerate(window[::-1]))


@pytest.mark.parametrize("seed", range(3))
def test_any_batching_gives_the_recount_also_where_a_ledger_overflows(seed):
    random, size = np.random.default_rng(seed), 500
    events = np.zeros(size, LAYOUT.event)
    events["id"], events["time"] = np.arange(size), np.sort(random.integers(0, 300, size)) * HOUR
    events["src"], events["dst"] = random.integers(0, 20, size), random.zipf(2, size) % 20
    events["entities"][:, 0] = random.choice([NO_NODE, 50, 51, 52], size)
    events["dst"][random.random(size) < 0.1] = NO_NODE
    labelled = events[random.integers(size, size=300)]
    times = labelled["time"] + random.integers(0, 60, len(labelled)) * HOUR
    reports = reports_on(LAYOUT, labelled, random.random(len(labelled)) < 0.8, times)
    reports = reports[np.argsort(times, kind="stable")]

    graph, told, most = MemoryGraph(LAYOUT), 0, 0
    for start, stop in pairwise(np.unique([0, *random.integers(size, size=8**seed), size])):
        due = reports["due"].searchsorted(events["time"][stop - 1])
        batch, told = graph.observe(events[start:stop], reports=reports[told:due]), due
        for row, role in np.ndindex(batch.contexts.shape):
            context = batch.contexts[row, role]
            window = batch.entries["id"][context["stop"] - context["size"] : context["stop"]]
            counts, marks = recount(batch.events[row], role, window.tolist(), reports)
            np.testing.assert_allclose(context["reports"]["counts"], counts, rtol=1e-5, atol=1e-9)
            assert context["reports"]["marks"] == marks
            most = max(most, counts[:, -1].sum() * (role == DST))
    assert most > 2 * MARKED
