"""Reads what the stream and other replicas write: the changelog, the site and the answers."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaError, Message, TopicPartition

from sdgad_io.kafka.cluster import Cluster, header
from sdgad_io.kafka.records import Partition
from sdgad_io.topics.names import Topics
from sdgad_processors.neighborhoods.table import Change
from sdgad_processors.serving.answers import REQUEST_HEADER, Request, decode_request
from sdgad_schemas.messages.decisions import Decision

_FETCH_EVERY = 25  # milliseconds. A fetch for each record would cost more than answering it.
_MOST_HELD = 20_000  # records of a state partition that wait for the end of their checkpoint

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

    def run(self, over: threading.Event) -> None:
        consumer = self._cluster.consumer(
            enable_partition_eof=True, fetch_wait_max_ms=_FETCH_EVERY, fetch_min_bytes=1 << 18
        )
        try:
            consumer.assign([TopicPartition(*at, start) for at, start in self.offsets.items()])
            news, taken_at = News(), 0.0
            while not over.is_set():
                for message in consumer.consume(2000, _FETCH_EVERY / 1000):
                    self._read(message, news)
                if news.changes or news.answered or time.monotonic() > taken_at + 0.25:
                    self._take(news)
                    self.offsets |= news.offsets
                    news, taken_at = News(), time.monotonic()
        finally:
            consumer.close()

    def _read(self, message: Message, news: News) -> None:
        error = message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            return  # the client retries, and answers are stale meanwhile
        partition = Partition(message.topic() or "", message.partition() or 0)
        if partition.topic == self._topics.changelog:
            held = self._held[partition.number]
            if not error and (key := message.key()):
                held.append((key, message.value()))
            # A committed partition ends where a checkpoint does.
            if not (error or len(held) >= _MOST_HELD):
                return
            if held:
                news.changes.setdefault(partition.number, []).extend(
                    self._held.pop(partition.number)
                )
        elif error:
            pass
        elif partition.topic == self._topics.sequencer_positions:
            news.position = message.value()
        elif (asked := header(message, REQUEST_HEADER)) and self._replica not in asked:
            with suppress(ValueError):
                age = time.time() - message.timestamp()[1] / 1000
                decision = _decode(message.value() or b"")
                news.answered.append(Answered(decode_request(asked), decision, age))
        news.offsets[partition] = (message.offset() or 0) + (not error)
