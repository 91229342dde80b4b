"""The trainer's heartbeat, which rides on its group's offsets, and how `status` reads it."""

import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from msgspec import Struct

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.topics.names import Topics
from sdgad_schemas.messages.problems import Problem

_TIMEOUT = 5.0  # seconds


class Heartbeat(Struct, frozen=True):
    """Its times are in seconds since 1970."""

    progressed_at: float
    progress_due: float  # after it, the trainer is stuck
    catch_up_due: float  # after it, the trainer is behind
    stopped: bool = False  # on purpose, so that nothing is due

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def trainers_group(cluster: Cluster) -> str:
    return f"{cluster.settings.prefix}.trainer"


def trainer_problem(cluster: Cluster) -> Problem | None:
    """None also where no trainer has run, and for an observer who may not describe its group."""
    last = max(_heartbeats(cluster), key=lambda one: (one.progressed_at, one.stopped), default=None)
    if last is None or last.stopped:
        return None
    if (now := time.time()) > last.progress_due:
        message = (
            f"The trainer has made no progress for {(now - last.progressed_at) / 60:,.0f} minutes. "
            "It is stuck, has crashed, or waits for Kafka or a schema: see its log."
        )
        return Problem("trainer_stuck", "trainer", message)
    if now > last.catch_up_due:
        message = "The trainer is at work, but has not caught up with its topics for hours."
        return Problem("trainer_behind", "trainer", message)
    return None


def _heartbeats(cluster: Cluster) -> Iterator[Heartbeat]:
    # One that an observer may see: asking for all is logged as a denial of each of the others.
    first = TopicPartition(Topics(cluster.settings).interactions, 0)
    (answer,) = cluster.admin.list_consumer_group_offsets(
        [ConsumerGroupTopicPartitions(trainers_group(cluster), [first])], request_timeout=_TIMEOUT
    ).values()
    with suppress(KafkaException):
        for place in answer.result().topic_partitions or ():
            with suppress(msgspec.DecodeError):  # as after a reset with Kafka's own tools
                yield msgspec.json.decode(place.metadata or "", type=Heartbeat)
