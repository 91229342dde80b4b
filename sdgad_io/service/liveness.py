"""What a service without an event loop is doing, and whether it is still getting anywhere."""

import time
from collections.abc import Callable
from math import inf
from typing import TypeVar

import structlog
from confluent_kafka import KafkaException

from sdgad_io.kafka.auth.refusals import raise_if_denied
from sdgad_io.kafka.cluster import Unreachable
from sdgad_io.progress import Advance
from sdgad_io.serializers.schema_registry.retry import when_schemas_come
from sdgad_io.service.http import Health

_PATIENCE = 900.0  # seconds
# A sort or a sweep is one silent step, which takes about a seventh of this at the most.
_PATIENCE_PER_ROW = 0.0003

Decoded = TypeVar("Decoded")

log = structlog.get_logger()


class Liveness:
    """A service is stuck once it has neither advanced nor waited for others in a long time.

    `pause` is its rest between two readings of the topics, and `say` is told what it waits for.
    """

    def __init__(self, service: str, pause: float, say: Callable[[str], object]) -> None:
        self.state = "starting"
        self.rows = 0  # in its archive
        self.pause = pause
        self.schema_patience = inf  # seconds, with a Schema Registry that cannot answer
        self.on_advance: Callable[[], None] = lambda: None
        self.advanced_at = self.caught_up_at = time.time()
        self._service, self._say = service, say
        self._heard_at = time.monotonic()

    @property
    def patience(self) -> float:
        """The longest silence, in seconds."""
        return _PATIENCE + self.pause + self.rows * _PATIENCE_PER_ROW

    def health(self) -> Health:
        alive = time.monotonic() - self._heard_at <= self.patience
        return Health(alive, alive, {self._service: self.state if alive else f"stuck {self.state}"})

    def advance(self) -> None:
        self.advanced_at = time.time()
        self.linger()
        self.on_advance()

    def catch_up(self) -> None:
        self.caught_up_at = time.time()
        self.advance()

    def progress(self, description: str, total: int | None) -> Advance:
        return lambda steps: self.advance()

    def linger(self) -> None:
        """It waits for someone else, which no restart would hasten."""
        self._heard_at = time.monotonic()

    def wait_for(self, what: str) -> None:
        self.linger()
        if self.state != (state := f"waiting for {what}"):
            self.state = state
            self._say(f"Waiting for {what}.")

    def when_schemas_come(self, decode: Callable[[], Decoded]) -> Decoded:
        state = self.state
        decoded = when_schemas_come(decode, self.schema_patience, self.wait_for)
        self.state = state
        return decoded

    def keep_at(self, work: Callable[[], None]) -> None:
        """For ever. An outage of Kafka is waited out."""
        while True:
            try:
                work()
            except (KafkaException, Unreachable) as error:
                raise_if_denied(error.args[0])
                self.state = "waiting for Kafka"
                log.warning(self.state, error=str(error))
            self.linger()
            time.sleep(self.pause)
