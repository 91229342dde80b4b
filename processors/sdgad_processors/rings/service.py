"""The ring service: archive the stream, sweep each window as it closes, and publish the news.

A window's rings commit in one transaction, and only then is the window noted on disk. After a
crash in between, the topic shows it as done.
"""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import structlog
from confluent_kafka import KafkaException, TopicPartition

from sdgad_core.events.layout import DAY, SECOND
from sdgad_core.scoring.devices import resolve_device
from sdgad_io.archive.store import Archive
from sdgad_io.archive.upgrade import open_archive
from sdgad_io.kafka.auth.refusals import needing
from sdgad_io.service.http import serve_http_aside
from sdgad_io.service.liveness import Liveness
from sdgad_io.service.locks import exclusive
from sdgad_io.site import layouts
from sdgad_io.site.definition import find_site
from sdgad_io.site.stored_settings import connect, enrol, recall
from sdgad_io.topics.catalog import Topics
from sdgad_io.values import parsing
from sdgad_processors.rings import metrics
from sdgad_processors.rings.detection import sight
from sdgad_processors.rings.intake import RingIntake
from sdgad_processors.rings.ledger import Ledger
from sdgad_processors.rings.repeats import drop_repeats
from sdgad_processors.rings.topic import RingTopic
from sdgad_processors.rings.windows import TooLarge, Window, closed_windows, events_in
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.rings import Ring
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from sdgad_schemas.settings.rings import RingSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.service import ServiceSettings

_PAUSE = 5.0  # seconds between readings of the topics
_NO_MAPPING = "an input mapping: start a worker, or give mapping settings"

log = structlog.get_logger()


@dataclass(frozen=True)
class RingServiceConfig:
    kafka: KafkaSettings
    service: ServiceSettings
    rings: RingSettings
    mapping: MappingSettings
    scoring: ScoringSettings


class _Setup(NamedTuple):
    """The settings over the site's."""

    kafka: KafkaSettings
    mapping: InputMapping
    id_lifetime: int


class RingService:
    """`show` is given each ring that it publishes."""

    def __init__(self, config: RingServiceConfig, show: Callable[[Ring], None]) -> None:
        self._config, self._show = config, show
        self._windows = config.rings.windows(longest_usual_step=DAY)
        resolve_device(config.scoring.device)
        self._pulse = Liveness("rings", _PAUSE, log.info)
        self._cluster, self._group = connect(config.kafka), f"{config.kafka.prefix}.rings"
        self._cluster.while_reading = self._pulse.linger
        self._folder = Path(config.service.data_dir, f"{config.kafka.prefix}-rings")

    def run(self, once: bool) -> None:
        """Unless `once`, an outage of Kafka or the Schema Registry is waited out."""
        with exclusive(self._folder, "ring service"):
            enrol(self._cluster, "rings", self._config.kafka)
            if not once:
                with serve_http_aside(self._config.service, self._pulse.health):
                    self._pulse.keep_at(self._work)
            elif setup := self._setup():
                self._pulse.schema_patience = self._config.kafka.connect_timeout_s
                self._follow(setup, once)
            else:
                raise UserError(f"The ring service needs {_NO_MAPPING}.")

    def _work(self) -> None:
        if setup := self._setup():
            self._follow(setup, once=False)
        else:
            self._pulse.wait_for(_NO_MAPPING)

    def _setup(self) -> _Setup | None:
        config, site = self._config, find_site(self._cluster)
        if not (site or config.mapping.given):
            return None
        mapping = config.mapping.resolve(site.mapping if site else None).for_files()
        usual = site.layout if site else layouts.DEFAULT
        layout = layouts.resolve_layout(mapping, config.scoring, usual)
        return _Setup(recall(self._cluster, config.kafka), mapping, layout.id_lifetime)

    def _follow(self, setup: _Setup, once: bool) -> None:
        """Until the site's settings change."""
        config, cluster = self._config, self._cluster
        cluster.settings = setup.kafka
        archive = open_archive(self._folder, setup.mapping)
        intake = RingIntake(cluster, archive, config.service, self._pulse)
        name = Topics.of(setup.kafka).rings
        topic = RingTopic(cluster, name, self._group, setup.mapping.bipartite)
        ends = [parsing.time(ring.window_end, "s") for ring in topic.rings]
        done, requests = max([archive.index.swept_until, *ends]), None
        cluster.check_group(self._group)
        with closing(cluster.consumer(group_id=self._group)) as group:
            while True:
                self._pulse.state = "running"
                offsets = [TopicPartition(*p, at) for p, at in intake.catch_up().items()]
                # They serve only lag dashboards, so a failure is ignored.
                with suppress(KafkaException), needing(group=("Read", self._group)):
                    group.commit(offsets=offsets, asynchronous=False)
                if requests != (requests := len(intake.erasures)):
                    topic.forget(intake.erasures.latest(), config.rings.ring_min_members)
                done = self._sweep_closed(archive, topic, done, setup.id_lifetime)
                if once:
                    return
                time.sleep(_PAUSE)
                if self._setup() != setup:
                    return

    def _sweep_closed(self, archive: Archive, topic: RingTopic, done: int, id_lifetime: int) -> int:
        """Of the windows that end after `done`. Returns the last one's end."""
        if not any(closed_windows(archive, self._windows, done)):
            return done
        drop_repeats(archive, id_lifetime)
        ledger = Ledger(topic.rings)
        for window in closed_windows(archive, self._windows, done):
            topic.publish(rings := self._sweep(archive, ledger, window))
            for ring in rings:
                metrics.PUBLISHED.labels(ring.priority).inc()
                self._show(ring)
            archive.note_sweep(done := window.end, keep_from=window.start - id_lifetime)
            metrics.SWEPT_UNTIL.set(done / SECOND)
            self._pulse.advance()
        return done

    def _sweep(self, archive: Archive, ledger: Ledger, window: Window) -> list[Ring]:
        config, began = self._config, time.monotonic()
        try:
            events = events_in(archive, window, config.rings.ring_max_events)
        except TooLarge as refusal:  # stopping would only lose the later windows too
            log.error(str(refusal))
            metrics.WINDOWS.labels("too_large").inc()
            return []
        bipartite = archive.index.mapping.bipartite
        news = ledger.enter(sight(events, window, bipartite, config.rings, config.scoring))
        metrics.WINDOWS.labels("swept").inc()
        metrics.SWEEP_SECONDS.set(time.monotonic() - began)
        log.info(f"swept {window}", events=len(events), news=len(news))
        return [sighting.ring for sighting in news]
