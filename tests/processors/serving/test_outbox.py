"""The spool, and the outbox before a Kafka whose every move the test makes."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest
from confluent_kafka import KafkaError, KafkaException

from sdgad_io.kafka.records import ProducerRecord
from sdgad_processors.serving import outbox as outboxes
from sdgad_processors.serving.outbox import Outbox
from sdgad_processors.serving.spool import Spool, SpoolError

PATIENT = 60


def record(number):
    return ProducerRecord("topic", b"%d" % number, b"key", 0, {"kind": b"\xff"}, 7)


class Kafka:
    """It is every producer. Each lot waits for one of its `turns`."""

    def __init__(self, turns=1_000_000):
        self.turns, self.sending = threading.Semaphore(turns), threading.Semaphore(0)
        self.taken, self.refusals, self._queue = [], [], []

    def send(self, record, on_delivery):
        if self.refusals[:1] == [("at once", record)]:
            del self.refusals[0]
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_TOPIC))
        self._queue.append((record, on_delivery))

    def poll(self, _):
        self.sending.release()
        self.turns.acquire()
        for record, on_delivery in self._queue:
            if self.refusals[:1] == [("later", record)]:
                del self.refusals[0]
                on_delivery(KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED), None)
            else:
                self.taken.append(record)
                on_delivery(None, None)
        self.purge()

    def purge(self):
        self._queue = []

    async def has_a_lot(self):
        assert await asyncio.to_thread(self.sending.acquire, timeout=PATIENT)


@asynccontextmanager
async def delivering(folder, kafka, patience=PATIENT, limit=1 << 20):
    spool, over = Spool(folder), threading.Event()
    outbox = Outbox(spool, lambda: kafka, limit, patience)
    work = asyncio.create_task(asyncio.to_thread(outbox.deliver, over))
    try:
        yield outbox
    finally:
        over.set()
        kafka.turns.release(9)
        outbox._work.set()
        await work
        spool.close()


def test_a_spool_keeps_what_was_not_delivered_in_order(tmp_path):
    spool = Spool(tmp_path)
    for number in range(0, 600, 2):
        spool.append([record(number), record(number + 1)])
    with spool.oldest(1) as records:
        assert records == [record(0), record(1)]
    with pytest.raises(KeyError), spool.oldest(100):
        raise KeyError
    size = spool.bytes
    spool.close()

    spool = Spool(tmp_path)
    assert spool.bytes == size
    spool.append([record(600)])
    with spool.oldest(1 << 20) as records:
        assert records == list(map(record, range(2, 601)))
    assert spool.bytes == 0


def test_a_damaged_spool_is_named(tmp_path):
    Spool(tmp_path).close()
    (tmp_path / "CURRENT").write_text("damage")
    with pytest.raises(SpoolError, match=f"Cannot use the spool in {tmp_path}"):
        Spool(tmp_path)


@pytest.mark.parametrize("when", ["at once", "later"])
def test_a_refused_record_is_sent_until_it_is_taken_and_no_other_twice(tmp_path, when, monkeypatch):
    async def run():
        async with delivering(tmp_path, kafka) as outbox:
            outbox.put([record(0), record(1)])
            assert await outbox.secured()
            assert kafka.taken == [record(0), record(1)]

    monkeypatch.setattr(outboxes, "_PAUSE", 0)
    kafka = Kafka()
    kafka.refusals = [(when, record(1))] * 3
    asyncio.run(run())
    assert not kafka.refusals


def test_an_outage_fills_the_spool_and_its_end_empties_it(tmp_path):
    async def run():
        async with delivering(tmp_path, kafka, patience=0.001, limit=200) as outbox:
            count = 0
            while not outbox.full:
                outbox.check_room()
                outbox.put([record(count)])
                assert (await outbox.secured(), outbox.behind) == (False, True)
                count += 1
            with pytest.raises(SpoolError, match="full"):
                outbox.check_room()
            kafka.turns.release(9)
            while outbox.behind:
                await asyncio.sleep(0.001)
            assert (kafka.taken, outbox.full) == (list(map(record, range(count))), False)

    kafka = Kafka(turns=0)
    asyncio.run(run())


def test_it_recovers_under_traffic_that_never_lets_the_spool_run_empty(tmp_path):
    async def run():
        async with delivering(tmp_path, kafka) as outbox:
            await kafka.has_a_lot()
            outbox.put([record(1)])
            assert not await outbox.secured()
            kafka.turns.release()
            await kafka.has_a_lot()
            assert not outbox.behind

    spool, kafka = Spool(tmp_path), Kafka(turns=0)
    spool.append([record(0)])
    spool.close()
    asyncio.run(run())
