"""Publishes a file's events to the interactions topic."""

import time
from collections.abc import Iterable

from confluent_kafka import KafkaError, Message

from schemas.errors import UserError
from sdgad_io.kafka.cluster import Cluster, produce
from sdgad_io.kafka.records import WARMING_HEADER, Headers, Outgoing
from sdgad_io.kafka.topics import Topics

_BURST = 0.025  # seconds of paced events that go out together


def replay(
    cluster: Cluster, messages: Iterable[tuple[str, bytes]], rate: float | None, warm: bool = False
) -> int:
    """Sends (id, record) pairs to one partition, which keeps their order, at `rate` a second.

    Returns how many there were, once the broker has them all.
    """
    topic = Topics.of(cluster.settings).interactions
    headers: Headers | None = dict([WARMING_HEADER]) if warm else None
    failures: list[KafkaError] = []

    def note(error: KafkaError | None, _: Message) -> None:
        if error is not None:
            failures.append(error)

    producer = cluster.producer(delivery_report_only_error=True, message_timeout_ms=60_000)
    producer.list_topics(topic, timeout=cluster.settings.connect_timeout_s)
    sent, began = 0, None
    for event_id, record in messages:
        began = began or time.monotonic()  # a file is read whole before its first event comes
        produce(producer, Outgoing(topic, record, event_id.encode(), 0, headers), note)
        sent += 1
        if sent % 1024 == 0:
            producer.poll(0)
        if failures:
            break
        if rate and (early := began + sent / rate - time.monotonic()) > _BURST:
            time.sleep(early)
    producer.flush()
    if failures:
        raise UserError(f"Not every event reached {topic}: {failures[0].str()}.")
    return sent
