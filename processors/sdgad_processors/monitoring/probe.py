"""Sends a probe through the stream, and waits for a scorer's position to hold its proof."""

import secrets
import time
from contextlib import closing

from confluent_kafka import TopicPartition

from sdgad_io.kafka.auth.refusals import raise_if_denied
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import deliver
from sdgad_io.kafka.records import Partition
from sdgad_io.site import control_records, position_records
from sdgad_io.topics.catalog import Topics, require_topics
from sdgad_io.values.rows import Operation
from sdgad_processors.runtime.positions import Position, Proof
from sdgad_schemas.errors import UserError


def probe(cluster: Cluster, timeout: float) -> tuple[Proof, float]:
    """Returns the proof, and the seconds that it took."""
    topics, id_ = Topics.of(cluster.settings), secrets.randbits(63)
    answers = topics.scorer_positions
    count = require_topics(cluster, [topics.interactions, answers])[answers]
    ends = [Partition(answers, number) for number in range(count)]
    with closing(cluster.consumer()) as consumer:
        consumer.assign([TopicPartition(*p, cluster.high_watermark(p)) for p in ends])
        deliver(
            cluster,
            topics.interactions,
            [control_records.request(topics.interactions, Operation.PROBE, id_)],
        )
        began = time.monotonic()
        while time.monotonic() < began + timeout:
            if (message := consumer.poll(0.1)) is None:
                continue
            raise_if_denied(message.error(), topic=("Read", answers))
            if not message.error() and (value := message.value()):
                for proof in position_records.decode(value, Position).proofs:
                    if proof.id == id_:
                        return proof, time.monotonic() - began
    raise UserError(
        f"The probe was not scored within {timeout:g} s. Is every role running, with a model and "
        "no backlog? `sdgad status` tells."
    )
