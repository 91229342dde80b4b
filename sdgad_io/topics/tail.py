"""Follows topics as a `read_committed` subscriber."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, TopicPartition

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.topics.checks import require_topics
from sdgad_schemas.errors import UserError


class Polled(NamedTuple):
    records: list[tuple[str, bytes]]  # topic and value; none in a quiet moment
    caught_up: bool  # every partition has been read to its end, at some time


def follow(cluster: Cluster, topics: list[str], from_start: bool) -> Iterator[Polled]:
    """For ever."""
    counts = require_topics(cluster, topics)
    start = OFFSET_BEGINNING if from_start else OFFSET_END
    behind: set[tuple[str | None, int | None]] = {(t, n) for t in topics for n in range(counts[t])}
    with closing(cluster.consumer(fetch_wait_max_ms=10, enable_partition_eof=True)) as consumer:
        consumer.assign([TopicPartition(t, n, start) for t in topics for n in range(counts[t])])
        while True:
            first, records = consumer.poll(0.1), []
            for message in [] if first is None else [first, *consumer.consume(10_000, 0)]:
                error = message.error()
                if error is None and (value := message.value()):
                    records.append((str(message.topic()), value))
                elif error and error.code() == KafkaError._PARTITION_EOF:
                    behind.discard((message.topic(), message.partition()))
                elif error:
                    raise UserError(f"Cannot read {' and '.join(topics)}: {error.str()}.")
            yield Polled(records, not behind)
