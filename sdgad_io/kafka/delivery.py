"""Sends a command's records in order, and makes sure that they arrived."""

from collections.abc import Iterable

from confluent_kafka import KafkaError, Message

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Outgoing
from sdgad_schemas.errors import UserError


def deliver(cluster: Cluster, topic: str, records: Iterable[Outgoing]) -> int:
    """Returns how many there were, once the broker has them all."""
    failures: list[KafkaError] = []

    def on_delivery(error: KafkaError | None, _: Message) -> None:
        if error is not None:
            failures.append(error)

    producer = cluster.producer(delivery_report_only_error=True, message_timeout_ms=60_000)
    sent = 0
    for record in records:
        producer.send(record, on_delivery)
        sent += 1
        if sent % 1024 == 0:
            producer.poll(0)
        if failures:
            break
    producer.flush()
    if failures:
        raise UserError(f"Not every record reached {topic}: {failures[0].str()}.")
    return sent
