"""Publishes a file's events to the interactions topic, and its reports among them."""

import time
from collections.abc import Iterable, Iterator
from functools import cache

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import deliver, deliver_by, plain_producer
from sdgad_io.kafka.records import WARMING_HEADER, Headers, ProducerRecord
from sdgad_io.topics.names import Topics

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
    producer = cache(lambda: plain_producer(cluster))

    def events() -> Iterator[tuple[str, bytes]]:
        for reports, later in batches:
            if reports:
                records = (ProducerRecord(topic, value, id_.encode(), 0) for id_, value in reports)
                deliver_by(producer(), topic, records)
            yield from later

    return publish_events(cluster, events(), rate, warm)
