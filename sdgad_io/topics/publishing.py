"""Publishes a file's events to the interactions topic."""

import time
from collections.abc import Iterable, Iterator

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import deliver
from sdgad_io.kafka.records import WARMING_HEADER, Headers, ProducerRecord
from sdgad_io.topics.names import Topics

_BURST = 0.025  # seconds of paced events that go out together


def publish_events(
    cluster: Cluster, messages: Iterable[tuple[str, bytes]], rate: float | None, warm: bool = False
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
