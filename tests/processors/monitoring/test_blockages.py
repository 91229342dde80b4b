"""Open transactions, lost offsets and absent roles, on offsets and groups that the test gives."""

from types import SimpleNamespace

import pytest

from sdgad_io.kafka.records import Partition
from sdgad_processors.monitoring import blockages
from sdgad_processors.monitoring.blockages import LASTING, BlockageMonitor
from sdgad_processors.monitoring.presence import absences

INPUT = Partition("bank", 0)
ROLES = ("sequencer", "neighborhoods", "scorer")


def monitoring(name, **cluster):
    role = SimpleNamespace(name=name, acknowledged=lambda: {INPUT: 5})
    return BlockageMonitor([role], SimpleNamespace(**cluster), "changelog")


@pytest.mark.parametrize(
    ("opened_at", "lasting"), [([5, 5], True), ([5, 7], False), ([9, 9], False)]
)
def test_only_one_transaction_that_stays_open_is_a_problem(opened_at, lasting, monkeypatch):
    monitor = monitoring(
        "sequencer", start=lambda _: 0, high_watermark=lambda _: 9, stable_end=lambda _: stable
    )
    for look, stable in enumerate(opened_at):  # noqa: B007
        assert not monitor.problems
        monitor.check(look * LASTING)
    assert [problem.cause for problem in monitor.problems] == ["open_transaction"] * lasting

    slept = []
    clock = SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append)
    monkeypatch.setattr(blockages, "time", clock)
    cluster = SimpleNamespace(stable_end=lambda _: opened_at[sum(slept) > LASTING / 2])
    waits = {INPUT: held} if (held := range(opened_at[0], 9)) else {}
    assert bool(blockages.await_commits(cluster, waits)) == lasting
    assert (sum(slept) >= LASTING) == lasting


@pytest.mark.parametrize(
    ("starts", "causes"),
    [({"bank": 5}, []), ({"bank": 6}, ["offset_lost"]), ({"changelog": 1}, ["changelog_cut"])],
)
def test_a_worker_sees_what_its_topics_have_lost(starts, causes):
    monitor = monitoring("neighborhoods", start=lambda partition: starts.get(partition.topic, 0))
    monitor.check(0)
    assert [problem.cause for problem in monitor.problems] == causes


@pytest.mark.parametrize(
    ("workers", "has", "expected"),
    [
        pytest.param((1, 1, 1), "scored input", [], id="a worker with its own model"),
        pytest.param((None,) * 3, "scored input", [], id="groups that are hidden"),
        pytest.param((None,) * 3, "input", ["no_model"], id="hidden, and no model"),
        pytest.param((1, 1, 0), "", [], id="a new site without input"),
        pytest.param((1, 1, 0), "input", ["no_model"], id="a new site with input"),
        pytest.param((1, 1, 0), "model", ["scorer"], id="no scorer"),
        pytest.param((1, 1, 0), "scored input", ["no_model", "scorer"], id="--model left out"),
        pytest.param((0, 0, 0), "scored input", list(ROLES), id="stopped"),
    ],
)
def test_a_role_that_is_absent_is_told_from_one_that_waits(workers, has, expected):
    facts = (word in has for word in ("model", "scored", "input"))
    found = absences(dict(zip(ROLES, workers, strict=True)), *facts)
    assert [p.subject if p.cause == "role_down" else p.cause for p in found] == expected
