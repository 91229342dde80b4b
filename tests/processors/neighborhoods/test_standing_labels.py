"""A report counts once through checkpoints and restores, and its keys leave with its node."""

import numpy as np
import pytest

from sdgad_core.events.layout import DAY, INCOMING
from sdgad_core.events.operations import Operation
from sdgad_core.events.updates import REPORT_UPDATE
from sdgad_io.kafka.records import Partition, ProducerRecord
from sdgad_processors.neighborhoods import seen_blocks
from sdgad_processors.neighborhoods.standing_labels import LABELS
from sdgad_processors.wire import frames
from sdgad_processors.wire.frames import NODE, SLOT, ContextsFrame, UpdatesFrame
from tests.processors.driver import SEQUENCER, Driver

OWNER = ("neighborhoods", 0)
SHOP, CAFE = 7, -1  # the second has the last of all accounts' keys


class State(Driver):
    """One state partition, whose frames the test writes."""

    def __init__(self, interval=10):
        super().__init__(shape=(1, 1), expire_after="30d", checkpoint_interval_ms=interval)
        self.turn(SEQUENCER)
        self.layout, self.batch = self.position.site.layout, 0

    def send(self, nodes=(), day=0, reports=(), operation=Operation.SCORE):
        """Returns how many frauds each of the nodes knows of."""
        entries = np.zeros(len(nodes), self.layout.entry)
        entries["id"], entries["time"] = 1000 * self.batch + np.arange(len(nodes)), day * DAY
        frame = UpdatesFrame(
            self.batch,
            bytes([operation] * len(nodes)),
            np.arange(len(nodes), dtype=SLOT).tobytes(),
            np.array(nodes, NODE).tobytes(),
            entries.tobytes(),
            b"",
            self.layout.expiry,
            reports=np.array(list(reports), REPORT_UPDATE).tobytes(),
        )
        self.kafka.append(ProducerRecord(self.topics.frames, frames.encode(frame), None, 0))
        self.batch, self.now = self.batch + 1, self.now + 0.1
        self.turn(OWNER)
        value = self.kafka.logs[Partition(self.topics.contexts, 0)][-1].value
        answer = frames.decode(value, ContextsFrame, self.layout)
        contexts = np.frombuffer(answer.contexts, self.layout.context)
        return contexts["reports"]["counts"][:, INCOMING, -1].tolist()

    def restore(self):
        self.running.clear()
        self.tables.clear()

    def labelled(self):
        """The nodes that have a label's key. The disk and the changelog must agree."""
        self.running[OWNER].stage.checkpoint(self.now)
        logged = {r.key: r.value for r in self.kafka.records(self.topics.changelog)}
        keys = {key for key in self.tables[0].values if key.startswith(LABELS)}
        assert keys == {key for key, value in logged.items() if value and key.startswith(LABELS)}
        return {np.frombuffer(key.removeprefix(LABELS), NODE)[0] for key in keys}


def reports(node, count, day=1, fraud=True, of_day=0):
    return [(node, False, -n, of_day * DAY, fraud, day * DAY, day * DAY) for n in range(count)]


intervals = pytest.mark.parametrize("interval", [10, 60_000], ids=["committed", "uncommitted"])


@intervals
@pytest.mark.parametrize("restored", [False, True])
def test_reports_count_once_and_are_withdrawn_once(interval, restored):
    state = State(interval)
    for sent, known in [
        (reports(SHOP, 50), 50),
        (reports(SHOP, 50, day=2), 50),
        (reports(SHOP, 45, day=3, fraud=False), 5),
        (reports(SHOP, 45, day=3, fraud=False), 5),
        (reports(SHOP, 50), 5),
    ]:
        state.send(reports=sent)
        if restored:
            state.restore()
        assert state.send([SHOP, CAFE], day=4) == [known, 0]


@intervals
@pytest.mark.parametrize("count", [1, 2, 600])
def test_forgetting_a_node_leaves_none_of_its_labels_and_all_of_its_neighbors(interval, count):
    state = State(interval)
    state.send([SHOP] * 99)  # a block of seen ids follows the labels
    state.send(reports=[r for node in (SHOP - 1, SHOP, SHOP + 1) for r in reports(node, count)])
    state.send([SHOP], day=2, operation=Operation.FORGET)
    assert state.labelled() == {SHOP - 1, SHOP + 1}
    assert state.send([SHOP, SHOP + 1], day=3) == [0, count]
    assert state.send([SHOP], day=4, reports=reports(SHOP, 1)) == [1]


def test_a_node_that_was_only_reported_expires_with_its_labels():
    state = State()
    for day in range(1, 60, 6):
        state.send([SHOP] * 255, day)
    state.send(reports=reports(CAFE, 3, day=55) + reports(SHOP, 3, day=55, of_day=50))
    for day in 56, 58:
        state.send([SHOP] * 255, day)
    assert state.labelled() == {SHOP}
    assert [key for key in state.tables[0].values if len(key) == 8] == [np.int64(SHOP).tobytes()]


def test_a_node_that_comes_back_after_its_expiry_has_lost_its_labels():
    state = State()
    state.send(reports=reports(SHOP, 3))
    assert state.send([SHOP], day=40) == [0]
    assert state.labelled() == set()


def test_accounts_that_were_never_reported_expire_without_a_search_for_labels(monkeypatch):
    state, starts = State(), []
    scan = state.tables[0].scan
    monkeypatch.setattr(state.tables[0], "scan", lambda *at: starts.append(at[0]) or scan(*at))
    state.send(range(100, 200))
    state.send([SHOP] * 255, day=50)
    assert sum(len(key) == 8 for key in state.tables[0].values) == 1
    assert not any(start.startswith(LABELS) for start in starts)


def test_labels_outlast_the_spilling_and_dropping_of_seen_ids_and_restores_among_them():
    state = State()
    state.room = 16
    state.send(reports=reports(SHOP, 3))
    for day in range(2, 26, 4):
        state.send([SHOP] * 255, day)
        state.restore()
    assert state.send([SHOP], day=26, reports=reports(SHOP, 3)) == [3]
    changelog = state.kafka.records(state.topics.changelog)
    assert any(r.key.startswith(seen_blocks.SPILLED) and not r.value for r in changelog)
    assert state.labelled() == {SHOP}
