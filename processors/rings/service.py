"""The ring service: archive the stream, sweep each window as it closes, and publish the news.

`PREFIX.rings` is compacted, and is itself the ledger. A window's rings commit in one transaction,
and only then is the window noted on disk. After a crash in between, the topic shows it as done.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path

import msgspec
import structlog
from confluent_kafka import KafkaException, TopicPartition

from processors.rings import metrics
from processors.rings.intake import Intake
from processors.rings.ledger import Ledger
from processors.rings.sightings import sight
from processors.rings.windows import TooLarge, Window, events_in, settled_time, windows_after
from schemas.errors import UserError
from schemas.mapping import InputMapping, MappingSettings
from schemas.rings import RING_SCHEMA_VERSION, Ring, RingSettings
from schemas.settings import KafkaSettings, ScoringSettings, ServiceSettings
from sdgad_core.devices import resolve_device
from sdgad_core.layout import DAY, SECOND
from sdgad_io import values
from sdgad_io.archive.store import Archive
from sdgad_io.formats.patience import when_schemas_come
from sdgad_io.http import Health, serve_http_aside
from sdgad_io.kafka.cluster import Cluster, Unreachable
from sdgad_io.kafka.records import Outgoing, Partition
from sdgad_io.kafka.refusals import needing, raise_if_denied
from sdgad_io.kafka.site import find_site
from sdgad_io.kafka.topics import Topics, check_topics
from sdgad_io.kafka.transactions import Transactions, as_the_only
from sdgad_io.locks import exclusive

_PAUSE = 5.0  # seconds between readings of the topics

log = structlog.get_logger()


@dataclass(frozen=True)
class Config:
    kafka: KafkaSettings
    service: ServiceSettings
    rings: RingSettings
    mapping: MappingSettings
    scoring: ScoringSettings


class RingService:
    """`show` is given each ring that it publishes."""

    def __init__(self, config: Config, show: Callable[[Ring], None]) -> None:
        self._config, self._show = config, show
        self._windows = config.rings.windows(longest_usual_step=DAY)
        resolve_device(config.scoring.device)
        self._cluster, self._group = Cluster(config.kafka), f"{config.kafka.prefix}.rings"
        topics = Topics.of(config.kafka)
        check_topics(self._cluster, topics.used_by("rings"))
        self._topic = topics.rings
        self._folder = Path(config.service.data_dir, f"{config.kafka.prefix}-rings")
        self._state = "starting"

    def run(self, once: bool) -> None:
        """Unless `once`, an outage of Kafka or the Schema Registry is waited out."""
        with ExitStack() as held:
            held.enter_context(exclusive(self._folder, "ring service"))
            if not once:
                held.enter_context(serve_http_aside(self._config.service, self._health))
            while True:
                try:
                    self._follow(once)
                    return
                except (KafkaException, Unreachable) as error:
                    if once:
                        raise
                    raise_if_denied(error.args[0])
                    self._state = "waiting for Kafka"
                    log.warning(self._state, error=str(error))
                    time.sleep(_PAUSE)

    def _health(self) -> Health:
        return Health(alive=True, ready=True, states={"rings": self._state})

    def _follow(self, once: bool) -> None:
        archive = Archive(self._folder, self._mapping(once))
        patience = self._config.kafka.connect_timeout_s if once else inf
        retry = partial(when_schemas_come, patience=patience, wait_for=self._wait_for)
        intake = Intake(self._cluster, archive, self._config.service, retry)
        transactions = Transactions(self._cluster, self._group)  # fences, before the ledger is read
        known = self._published()
        ledger, ends = Ledger(known), [values.time(ring.window_end, "s") for ring in known]
        done = max([archive.index.swept_until, *ends])
        self._cluster.check_group(self._group)
        with closing(self._cluster.consumer(group_id=self._group)) as group:
            while True:
                self._state = "running"
                offsets = [TopicPartition(*p, at) for p, at in intake.catch_up().items()]
                # They serve only lag dashboards, so a failure is ignored.
                with suppress(KafkaException), needing(group=("Read", self._group)):
                    group.commit(offsets=offsets, asynchronous=False)
                settled = settled_time(archive)
                for window in windows_after(archive, self._windows, done):
                    if window.end > settled:
                        break
                    self._publish(transactions, self._sweep(archive, ledger, window))
                    archive.note_sweep(done := window.end, keep_from=window.start)
                    metrics.SWEPT_UNTIL.set(done / SECOND)
                if once:
                    return
                time.sleep(_PAUSE)

    def _mapping(self, once: bool) -> InputMapping:
        """The settings over the site's. Without either, it waits."""
        given = self._config.mapping
        while not ((site := find_site(self._cluster)) or given.given):
            wanted = "an input mapping: start a worker, or give mapping settings"
            if once:
                raise UserError(f"The ring service needs {wanted}.")
            self._wait_for(wanted)
            time.sleep(1)
        return given.resolve(site.mapping if site else None).for_files()

    def _wait_for(self, what: str) -> None:
        if self._state != (state := f"waiting for {what}"):
            self._state = state
            log.info(state)

    def _published(self) -> list[Ring]:
        partition = Partition(self._topic, 0)
        read = self._cluster.read(partition, 0, self._cluster.high_watermark(partition))
        latest = {record.key: record for records in read for record in records}
        return [_decode(r.value, f"{partition}@{r.offset}") for r in latest.values() if r.value]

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

    def _publish(self, transactions: Transactions, rings: list[Ring]) -> None:
        if not rings:
            return
        with as_the_only("ring service"), transactions.open(self._topic) as producer:
            for ring in rings:
                producer.send(Outgoing(self._topic, msgspec.json.encode(ring), ring.id.encode(), 0))
        for ring in rings:
            metrics.PUBLISHED.labels(ring.priority).inc()
            self._show(ring)


class _Versioned(msgspec.Struct):
    schema_version: int


def _decode(value: bytes, place: str) -> Ring:
    try:
        found = msgspec.json.decode(value, type=_Versioned).schema_version
        if found != RING_SCHEMA_VERSION:
            raise UserError(
                f"{place} has format {found}; this version reads {RING_SCHEMA_VERSION}."
            )
        return msgspec.json.decode(value, type=Ring)
    except (ValueError, RecursionError) as error:
        raise UserError(f"The record at {place} is no ring: {error}.") from error
