"""Takes a payment and its answer to Kafka together, by way of the spool.

| Step | A crash just after it |
|---|---|
| 1. Both go to the spool, in one write | The next start sends both. Nobody had the answer |
| 2. Kafka takes them | They are sent again. The payment's copy is a repeat |
| 3. They leave the spool, and the answer is given | Nothing is left to do |

If Kafka is too slow for that, the spool is synced and the answer is given from there.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import structlog
from confluent_kafka import KafkaError, KafkaException

from sdgad_io.kafka.producer import SafeProducer
from sdgad_io.kafka.records import ProducerRecord
from sdgad_processors.serving.spool import Spool, SpoolError

_AT_ONCE = 1 << 20  # bytes
_PAUSE = 1.0  # seconds, after Kafka has refused a record

log = structlog.get_logger()


class Outbox:
    """`deliver` runs on a thread of its own, and the rest on the event loop."""

    def __init__(
        self, spool: Spool, connect: Callable[[], SafeProducer], limit: int, patience: float
    ) -> None:
        self._spool, self._connect = spool, connect
        self._limit, self._patience = limit, patience
        self._loop = asyncio.get_running_loop()
        self._work = threading.Event()
        self._waiting = deque[tuple[int, asyncio.Future[None]]]()  # each for an end of the spool
        self.behind = bool(spool.bytes)  # while it is, no answer waits for Kafka
        self._producer: SafeProducer | None = None

    @property
    def full(self) -> bool:
        return self._spool.bytes >= self._limit

    def check_room(self) -> None:
        if self.full:
            raise SpoolError("Kafka is away, and the spool is full. Nothing was recorded.")

    def put(self, records: Sequence[ProducerRecord]) -> None:
        self._spool.append(records)
        self._work.set()

    async def secured(self) -> bool:
        """Returns once all that was put is safe: True if on Kafka, and False if on the disk."""
        end = self._spool.end
        if not self.behind and self._spool.start < end:
            self._waiting.append((end, delivered := self._loop.create_future()))
            timer = self._loop.call_later(self._patience, self._release, end)
            await delivered
            timer.cancel()
        if self._spool.start >= end:
            return True
        self.behind = True
        self._spool.sync()
        return False

    async def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._spool.bytes and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    def deliver(self, over: threading.Event) -> None:
        """What comes while Kafka takes one lot makes the next."""
        spool = self._spool
        while not over.is_set():
            self._work.clear()
            if spool.start == spool.end:
                self._work.wait(0.5)
                continue
            began = time.monotonic()
            with spool.oldest(_AT_ONCE) as records:
                while records := self._send(records):
                    time.sleep(_PAUSE)
            self._loop.call_soon_threadsafe(self._delivered, time.monotonic() - began)

    def _delivered(self, seconds: float) -> None:
        """Under steady traffic the spool is never empty, so a small and prompt lot must do."""
        left = self._spool.bytes
        if not left or (left < _AT_ONCE and seconds < self._patience):
            self.behind = False
        self._release(self._spool.start)

    def _release(self, end: int) -> None:
        while self._waiting and self._waiting[0][0] <= end:
            if not (waiter := self._waiting.popleft()[1]).done():
                waiter.set_result(None)

    def _send(self, records: list[ProducerRecord]) -> list[ProducerRecord]:
        """Waits out an outage. Returns those that Kafka has refused."""
        outcomes: dict[int, KafkaError | None] = {}

        def note(place: int, error: KafkaError | None, _: object) -> None:
            outcomes[place] = error

        try:
            if (producer := self._producer) is None:
                self._producer = producer = self._connect()
            for place, record in enumerate(records):
                producer.send(record, partial(note, place))
            while len(outcomes) < len(records):
                producer.poll(1)
            problem = next(filter(None, outcomes.values()), None)
        except KafkaException as error:
            problem = error.args[0]
        if problem is None:
            return []
        log.warning("Kafka has not taken some records; they stay in the spool", error=problem.str())
        if self._producer is not None:
            self._producer.purge()
        self._producer = None
        return [r for place, r in enumerate(records) if outcomes.get(place, problem) is not None]
