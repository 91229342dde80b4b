"""Reads what the stream and other replicas write: the changelog, the site and the answers."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from sdgad_io.kafka.cluster import Cluster, header
from sdgad_io.kafka.records import Partition
from sdgad_io.topics.names import Topics
from sdgad_processors.neighborhoods.table import Change
from sdgad_processors.serving.answers import REQUEST_HEADER, Request, decode_request
from sdgad_schemas.messages.decisions import Decision

_FETCH_EVERY = 25  # milliseconds. A fetch for each record would cost more than answering it.
_MOST_HELD = 20_000  # records of a state partition, after which the next checkpoint's end will do

_decode = msgspec.json.Decoder(Decision).decode


class Answered(NamedTuple):
    """By another replica, or by this one before it last started."""

    request: Request
    decision: Decision
    age: float  # seconds


@dataclass
class News:
    position: bytes | None = None  # the sequencer's latest
    changes: dict[int, list[Change]] = field(default_factory=dict)  # by state partition
    answered: list[Answered] = field(default_factory=list)
    offsets: dict[Partition, int] = field(default_factory=dict)  # the next, once this is taken in


class Follower:
    """`take` returns once it has taken the news in, which is all that bounds them."""

    def __init__(
        self,
        cluster: Cluster,
        starts: Mapping[Partition, int],
        replica: bytes,
        take: Callable[[News], None],
    ) -> None:
        self._cluster, self._topics = cluster, Topics(cluster.settings)
        self._replica, self._take = replica, take
        self.offsets = dict(starts)
        self._held = defaultdict[int, list[Change]](list)
        self._expected: dict[int, int] = {}  # by state partition: the offset after those held

    def run(self, over: threading.Event) -> None:
        """Answers are in no transaction, and a dead scorer's open one must not hide them."""
        decisions = {at for at in self.offsets if at.topic == self._topics.decisions}
        with (
            closing(self._consumer(self.offsets.keys() - decisions, "read_committed")) as state,
            closing(self._consumer(decisions, "read_uncommitted")) as answers,
        ):
            news, taken_at = News(), 0.0
            while not over.is_set():
                for message in state.consume(2000, _FETCH_EVERY / 1000) + answers.consume(2000, 0):
                    self._read(message, news)
                if news.changes or news.answered or time.monotonic() > taken_at + 0.25:
                    self._take(news)
                    self.offsets |= news.offsets
                    news, taken_at = News(), time.monotonic()

    def _consumer(self, partitions: set[Partition], isolation: str) -> Consumer:
        consumer = self._cluster.consumer(
            enable_partition_eof=True,
            fetch_wait_max_ms=_FETCH_EVERY,
            fetch_min_bytes=1 << 18,
            isolation_level=isolation,
        )
        consumer.assign([TopicPartition(*at, self.offsets[at]) for at in partitions])
        return consumer

    def _read(self, message: Message, news: News) -> None:
        error = message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            return  # the client retries, and answers are stale meanwhile
        partition = Partition(message.topic() or "", message.partition() or 0)
        if partition.topic == self._topics.changelog:
            self._hold(partition, message, news)
            return
        if error:
            pass
        elif partition.topic == self._topics.sequencer_positions:
            news.position = message.value()
        elif (asked := header(message, REQUEST_HEADER)) and self._replica not in asked:
            with suppress(ValueError):
                age = time.time() - message.timestamp()[1] / 1000
                decision = _decode(message.value() or b"")
                news.answered.append(Answered(decode_request(asked), decision, age))
        news.offsets[partition] = (message.offset() or 0) + (not error)

    def _hold(self, partition: Partition, message: Message, news: News) -> None:
        """Until a checkpoint's end: a record without its seen ids would count a payment twice.

        One is where the committed partition ends, or where a marker has taken up an offset.
        """
        number, offset, at_end = partition.number, message.offset() or 0, message.error()
        if at_end or (len(self._held[number]) >= _MOST_HELD and offset > self._expected[number]):
            if held := self._held.pop(number, None):
                news.changes.setdefault(number, []).extend(held)
            news.offsets[partition] = offset
        if not at_end and (key := message.key()):
            self._held[number].append((key, message.value()))
            self._expected[number] = offset + 1
