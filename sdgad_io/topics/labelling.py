"""Publishes verdicts on payments to the labels topic."""

import time
from collections.abc import Iterable

import msgspec

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import deliver
from sdgad_io.kafka.records import ProducerRecord
from sdgad_io.topics.checks import require_topics
from sdgad_io.topics.names import Topics
from sdgad_io.values import parsing
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.events import Label


def payment_id(given: str) -> str:
    """As a record's is read."""
    try:
        id_ = parsing.text(given)
        id_.encode()
    except UnicodeError:
        raise UserError("An ID is not UTF-8.") from None
    except ValueError as problem:
        raise UserError(f"An ID {problem}.") from None
    if not id_:
        raise UserError("An ID is empty.")
    return id_


def publish_labels(cluster: Cluster, ids: Iterable[str], fraud: bool) -> int:
    """Dated now. Returns how many there were, once the broker has them all."""
    topic, now = Topics(cluster.settings).labels, time.time_ns() // 1000
    require_topics(cluster, [topic])
    records = (ProducerRecord(topic, label_record(id_, fraud, now), id_.encode()) for id_ in ids)
    return deliver(cluster, topic, records)


def label_record(id_: str, fraud: bool, at: int) -> bytes:
    """On our own topic, the default names and ISO 8601 are read under any settings."""
    return msgspec.json.encode(Label(id=id_, label=int(fraud), labeled_at=parsing.iso_time(at)))
