"""The broker inside librdkafka, for the demo.

It speaks Kafka's protocol on loopback and needs no Java. It keeps about 5 MB a partition, and
its transactions neither isolate nor fence, so it proves nothing about crashes.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer
from msgspec.structs import replace

from sdgad_io.topics.configs import topic_specs
from sdgad_schemas.settings.kafka import KafkaSettings


@contextmanager
def embedded_broker(settings: KafkaSettings) -> Iterator[KafkaSettings]:
    """Yields `settings`, pointed at a broker that has the site's topics."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    for spec in topic_specs(settings):
        metadata = host.list_topics(spec.name, timeout=10)  # asking for a topic creates it
    (broker,) = metadata.brokers.values()
    try:
        yield replace(settings, brokers=(f"{broker.host}:{broker.port}",))
    finally:
        host.close()
