"""Kafka transactions for a process that can afford to wait for each."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from sdgad_io.kafka.auth.refusals import needing
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.producer import Sender
from sdgad_schemas.errors import UserError

TIMEOUT = 60.0

_FENCED = {KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH}


class Transactions:
    """Making one fences whoever used the id before, and settles what they left open."""

    def __init__(self, cluster: Cluster, transactional_id: str) -> None:
        self._producer = cluster.producer(
            transactional_id=transactional_id, transaction_timeout_ms=int(TIMEOUT * 1000)
        )
        with needing(transactional_id=("Write", transactional_id)):
            self._producer.init_transactions(TIMEOUT)

    @contextmanager
    def open(self, topic: str) -> Iterator[Sender]:
        """After an error, make a new `Transactions`: that aborts what this one began."""
        with needing(topic=("Write", topic)):
            self._producer.begin_transaction()
            yield self._producer
            self._producer.commit_transaction(TIMEOUT)


def is_fenced(error: KafkaException) -> bool:
    problem: KafkaError = error.args[0]
    # A send after the fencing reports only that the producer has failed for good.
    return problem.code() in _FENCED or problem.code() == KafkaError._FATAL


@contextmanager
def as_the_only(service: str) -> Iterator[None]:
    """Around a transaction of a service that must give way to a second one of its kind."""
    began = time.monotonic()
    try:
        yield
    except KafkaException as error:
        # The broker also fences a transaction that it has timed out.
        if is_fenced(error) and time.monotonic() - began < TIMEOUT:
            raise UserError(f"Another {service} has taken over; a site has one.") from error
        raise
