"""Looks at a stretch of a partition, for callers that must not wait for ever."""

import time
from collections import deque
from collections.abc import Generator
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException, Message

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition

_IDLE_TIMEOUT = 30.0  # seconds
_FIRST_LOOKBACK, _LOOKBACK_GROWTH = 8, 16


def scan(
    cluster: Cluster, partition: Partition, start: int, end: int
) -> Generator[Message, None, None]:
    """The committed records from `start` to before `end`, with their headers."""
    if start >= end:
        return
    with cluster.reader(partition, start) as consumer:
        deadline = time.monotonic() + _IDLE_TIMEOUT
        while time.monotonic() < deadline:
            if (message := consumer.poll(0.1)) is None:
                continue
            offset, error = message.offset() or 0, message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if offset >= end:
                return
            if not error:
                yield message
                if offset + 1 == end:
                    return
            deadline = time.monotonic() + _IDLE_TIMEOUT
    problem = f"nothing came from {partition} for {_IDLE_TIMEOUT:g} s"
    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, problem))


def last_value(cluster: Cluster, partition: Partition) -> bytes | None:
    """Of the last committed record. Markers and aborted records may follow it, in any number."""
    end, lookback = cluster.stable_end(partition), _FIRST_LOOKBACK
    while end > 0:
        start = max(end - lookback, 0)
        if last := deque(scan(cluster, partition, start, end), maxlen=1):
            return last[0].value()
        end, lookback = start, lookback * _LOOKBACK_GROWTH
    return None


def first_offset(cluster: Cluster, partition: Partition, start: int, end: int) -> int:
    """Of the first committed record from `start`; `end` if there is none before it."""
    with closing(scan(cluster, partition, start, end)) as messages:
        return next((message.offset() or 0 for message in messages), end)
