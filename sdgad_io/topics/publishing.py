"""Publishes a file's events to the interactions topic, and its reports among them."""

import time
from collections.abc import Iterable, Iterator
from functools import cache

from confluent_kafka import KafkaError

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import deliver
from sdgad_io.kafka.producer import SafeProducer
from sdgad_io.kafka.records import WARMING_HEADER, Headers, ProducerRecord
from sdgad_io.topics.names import Topics
from sdgad_schemas.errors import UserError

Messages = Iterable[tuple[str, bytes]]

_BURST = 0.025  # seconds of paced events that go out together


def publish_events(
    cluster: Cluster, messages: Messages, rate: float | None, warm: bool = False
) -> int:
    """Sends (id, record) pairs to one partition, which keeps their order, at `rate` a second.

    Returns how many there were, once the broker has them all.
    """
    topic = Topics(cluster.settings).interactions
    headers: Headers | None = dict([WARMING_HEADER]) if warm else None

    def paced() -> Iterator[ProducerRecord]:
        began = None
        for sent, (event_id, record) in enumerate(messages, 1):
            began = began or time.monotonic()  # a file is read whole before its first event comes
            yield ProducerRecord(topic, record, event_id.encode(), 0, headers)
            if rate and (early := began + sent / rate - time.monotonic()) > _BURST:
                time.sleep(early)

    return deliver(cluster, topic, paced())


def publish_with_reports(
    cluster: Cluster, batches: Iterable[tuple[Messages, Messages]], rate: float | None, warm: bool
) -> int:
    """Each batch is of reports and of events. Returns how many events there were.

    The sequencer waits for no report that is unwritten, so the broker has a batch's reports before
    its events are sent. They have a producer of their own, which does not wait for earlier events.
    """
    topic = Topics(cluster.settings).reports
    producer = cache(lambda: cluster.producer(message_timeout_ms=60_000))

    def events() -> Iterator[tuple[str, bytes]]:
        for reports, later in batches:
            if reports:
                _deliver_reports(producer(), topic, reports)
            yield from later

    return publish_events(cluster, events(), rate, warm)


def _deliver_reports(producer: SafeProducer, topic: str, reports: Messages) -> None:
    outcomes: list[KafkaError | None] = []
    for event_id, report in reports:
        record = ProducerRecord(topic, report, event_id.encode(), 0)
        producer.send(record, lambda error, _: outcomes.append(error))
    producer.flush()
    if failure := next(filter(None, outcomes), None):
        raise UserError(f"Not every record reached {topic}: {failure.str()}.")
