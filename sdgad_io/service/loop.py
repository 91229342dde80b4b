"""The life of a service beside a site, such as the trainer: all but its own work."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import structlog
from confluent_kafka import KafkaException
from msgspec import Struct

from sdgad_core.events.layout import Layout
from sdgad_io.kafka.auth.errors import raise_if_denied
from sdgad_io.kafka.cluster import Unreachable
from sdgad_io.service.http import serve_http_in_thread
from sdgad_io.service.liveness import Liveness
from sdgad_io.service.locks import exclusive
from sdgad_io.site.stored_settings import connect, register_service
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.service import ServiceSettings

log = structlog.get_logger()


class Setup(NamedTuple):
    """A service's settings over the site's: where events and labels are, and how to read them."""

    kafka: KafkaSettings
    mapping: InputMapping
    layout: Layout  # what the site's workers keep, or will keep
    labelling: LabelSettings | None = None


FindSetup = Callable[[], Setup | None]  # None while there is nothing to go by
# It opens what it needs, and does its periodic work once for each item of the iterable.
Work = Callable[[Setup, Iterable[None]], None]


class ServiceLoop:
    """With `once` there is one cycle of work, no HTTP server, and no waiting for an outage."""

    def __init__(
        self, kafka: KafkaSettings, settings: ServiceSettings, liveness: Liveness, once: bool
    ) -> None:
        self._settings, self._liveness, self._once = settings, liveness, once
        if once:
            liveness.schema_timeout = kafka.connect_timeout_s
        self.cluster = connect(kafka)
        self.cluster.while_reading = liveness.keep_alive

    @contextmanager
    def registered(self, folder: Path, title: str, *given: Struct) -> Iterator[None]:
        """The lock comes first, so that a second process changes none of the site's settings."""
        with exclusive(folder, title):
            register_service(self.cluster, self._liveness.role, *given)
            yield

    def run(self, find_setup: FindSetup, work: Work) -> None:
        """The work starts anew after an outage of Kafka, and whenever the setup changes."""
        if self._once:
            self._start(find_setup, work)
            return
        liveness = self._liveness
        with serve_http_in_thread(self._settings, liveness.health):
            while True:
                try:
                    self._start(find_setup, work)
                except (KafkaException, Unreachable) as error:
                    raise_if_denied(error.args[0])
                    liveness.state = "waiting for Kafka"
                    log.warning(liveness.state, error=str(error))
                liveness.keep_alive()
                time.sleep(liveness.pause)

    def _start(self, find_setup: FindSetup, work: Work) -> None:
        def cycles() -> Iterator[None]:
            while find_setup() == setup:
                yield
                time.sleep(self._liveness.pause)

        if setup := find_setup():
            self.cluster.settings = setup.kafka
            work(setup, [None] if self._once else cycles())
