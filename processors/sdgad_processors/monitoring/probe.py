"""Sends a probe through the stream, and waits for a scorer's position to hold its result."""

import secrets
import time
from contextlib import closing

from confluent_kafka import TopicPartition

from sdgad_core.events.operations import Operation
from sdgad_io.kafka.auth.errors import raise_if_denied
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import deliver
from sdgad_io.kafka.records import Partition
from sdgad_io.site import control_records, position_records
from sdgad_io.topics.checks import require_topics
from sdgad_io.topics.names import Topics
from sdgad_processors.runtime.positions import Position, ProbeResult
from sdgad_schemas.errors import UserError


def probe(cluster: Cluster, timeout: float) -> tuple[ProbeResult, float]:
    """Returns its result, and the seconds that it took."""
    topics, id_ = Topics(cluster.settings), secrets.randbits(63)
    answers = topics.scorer_positions
    count = require_topics(cluster, [topics.interactions, answers])[answers]
    ends = [Partition(answers, number) for number in range(count)]
    request = control_records.request(topics.interactions, Operation.PROBE, id_)
    with closing(cluster.consumer()) as consumer:
        consumer.assign([TopicPartition(*p, cluster.high_watermark(p)) for p in ends])
        deliver(cluster, topics.interactions, [request])
        began = time.monotonic()
        while time.monotonic() < began + timeout:
            if (message := consumer.poll(0.1)) is None:
                continue
            raise_if_denied(message.error(), topic=("Read", answers))
            if not message.error() and (value := message.value()):
                for result in position_records.decode(value, Position).probe_results:
                    if result.id == id_:
                        return result, time.monotonic() - began
    raise UserError(
        f"The probe was not scored within {timeout:g} s. Is every role running, with a model and "
        "no backlog? `sdgad status` tells."
    )
