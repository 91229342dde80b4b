"""Probes, latency, lag, and what counts as a stall."""

import asyncio
import re
import threading
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from confluent_kafka import KafkaError, KafkaException
from prometheus_client import REGISTRY

from sdgad_io.kafka.records import Partition
from sdgad_io.site import control_records, position_records
from sdgad_io.values.columns import REASONS
from sdgad_io.values.rows import Operation
from sdgad_processors.monitoring.lag import LagWatch
from sdgad_processors.runtime import metrics
from sdgad_processors.runtime.owner import STALLED_AFTER
from sdgad_processors.runtime.positions import Position
from sdgad_processors.runtime.role import Role
from sdgad_processors.runtime.stage import Slice
from sdgad_schemas.settings.kafka import KafkaSettings
from tests.checkout import ROOT
from tests.processors.driver import NOW, Driver, payments

sample = REGISTRY.get_sample_value
INPUT = Partition("payments", 0)


def test_a_probe_is_proved_once_and_leaves_no_trace():
    records, plain, probed = payments(60, Random(0)), Driver(), Driver()
    for driver in plain, probed:
        driver.model = driver.model._replace(threshold=0.0)  # so that it would alert
        driver.produce(*records[:30])
        if driver is probed:
            driver.kafka.append(
                control_records.request(driver.topics.interactions, Operation.PROBE, 42)
            )
        driver.produce(*records[30:])
        driver.run(3)
    probed.assert_equals_backtest(records)
    assert not probed.dead_letters
    assert all(probed.tables[q].values == plain.tables[q].values for q in range(3))
    written = probed.kafka.records(probed.topics.scorer_positions)
    proofs = [proof for r in written for proof in position_records.decode(r.value, Position).proofs]
    assert [(proof.id, proof.model) for proof in proofs] == [(42, "v1")]


def test_a_record_has_the_timestamp_of_its_batch_or_else_of_its_fetch():
    stamps = [(10, 5000), (12, -1), (15, 7000)]
    fetched = Slice(INPUT, 10, 17, [], [], True, 0, 0, 9_000_000, {}, stamps)
    assert fetched.sent(np.array([10, 11, 12, 15, 16])).tolist() == [5000, 5000, 9000, 7000, 7000]


def test_latency_runs_from_the_input_record_to_the_commit(monkeypatch):
    def counts():
        bounds = ("1.0", "2.5", "+Inf")
        return np.array([sample("sdgad_latency_seconds_bucket", {"le": le}) for le in bounds])

    driver, before = Driver(), counts()
    monkeypatch.setattr("sdgad_processors.scorer.stage.time", SimpleNamespace(time=lambda: NOW + 2))
    driver.produce(*payments(20, Random(0)))
    driver.produce(*payments(5, Random(0)), warm=True)
    driver.run(3)
    assert (counts() - before).tolist() == [0, 20, 20]


def test_partitions_that_restore_side_by_side_add_up_and_end_at_zero():
    with pytest.raises(KeyError), metrics.restoring(100) as first, metrics.restoring(50):  # noqa: PT012
        first(30)
        assert sample("sdgad_restore_remaining_offsets") == 80
        raise KeyError
    assert sample("sdgad_restore_remaining_offsets") == 0


def test_every_documented_reason_of_an_event_has_a_series_from_the_start():
    page = (ROOT / "docs/reference/topic-formats.md").read_text()
    table = page[page.index("| Reason |") :].partition("\n\n")[0]
    named = set(re.findall("`(.+?)`", " ".join(re.findall(r"^\| (.+?) \|", table, re.M))))
    assert set(REASONS) == named - {"bad_label"}
    assert None not in [sample("sdgad_dead_letters_total", {"reason": r}) for r in REASONS]


def away(partitions):
    raise KafkaException(KafkaError(KafkaError._TRANSPORT))


@pytest.mark.parametrize(
    ("asked_for", "ends", "starved"),
    [
        pytest.param([5, 5, 5], [9, 9, 9], True, id="it asks in vain for what is there"),
        pytest.param([5, 5, 5], [5, 5, 5], False, id="idle"),
        pytest.param([5, 6, 6], [9, 9, 9], False, id="slow"),
        pytest.param([5, 5, 5], [5, 9, 9], False, id="input came only lately"),
        pytest.param([5, 5, 5], [9, None, 9], False, id="the broker was away"),
        pytest.param([None] * 3, [9, 9, 9], False, id="held up by a role, or the Schema Registry"),
    ],
)
def test_only_input_without_progress_is_a_stall(asked_for, ends, starved):
    role = SimpleNamespace(name="sequencer", acknowledged=lambda: {INPUT: 5})
    watch = LagWatch([role], lambda partitions: {INPUT: end} if end else away(partitions))
    for look, (offset, end) in enumerate(zip(asked_for, ends, strict=True)):
        role.requests = lambda offset=offset: {INPUT: offset} if offset else {}
        watch.look(look * STALLED_AFTER * 0.6)
        assert sample("sdgad_kafka_up") == bool(end)
    assert watch.starved == starved
    assert sample("sdgad_lag_offsets", {"role": "sequencer"}) == ends[-1] - 5


def test_an_owner_that_hangs_is_a_stall_also_after_a_rebalance(monkeypatch):
    link = SimpleNamespace(waited_at=0, acknowledged={}, close=lambda: None)
    monkeypatch.setattr("sdgad_processors.runtime.role.KafkaLink", lambda *_: link)
    monkeypatch.setattr("sdgad_processors.runtime.owner.STALLED_AFTER", -1)
    freed = threading.Event()

    async def rebalance():
        role = Role("scorer", SimpleNamespace(settings=KafkaSettings()), [INPUT.topic])
        role.open_stage = lambda *_: freed.wait()
        role.assign([INPUT])
        released = asyncio.create_task(role.release())
        await asyncio.sleep(0)
        during = role.state, role.stalled
        freed.set()
        await released
        return during, role.stalled

    assert asyncio.run(rebalance()) == (("joining", True), False)
