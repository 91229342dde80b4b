"""The trainer's process: archive, take stock, and hold a round when one is due."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import structlog

from sdgad_core.scoring.devices import resolve_device
from sdgad_io.archive.index import NAMES
from sdgad_io.archive.retention import expire
from sdgad_io.archive.snapshot import Snapshot, snapshot
from sdgad_io.archive.store import Archive
from sdgad_io.archive.upgrade import open_archive
from sdgad_io.registry import Registry
from sdgad_io.registry.wording import decision_line
from sdgad_io.service.http import serve_http_aside
from sdgad_io.service.liveness import Liveness
from sdgad_io.service.locks import exclusive
from sdgad_io.site.definition import find_site
from sdgad_io.site.stored_settings import StoredSettings, connect, enrol
from sdgad_io.topics.catalog import Topics
from sdgad_train.evaluation.metrics import Mask
from sdgad_train.fitting.hyperparameters import recipe_for
from sdgad_train.trainer import metrics
from sdgad_train.trainer.config import Fields, TrainerConfig
from sdgad_train.trainer.declines import estimate
from sdgad_train.trainer.decoders import Decoders
from sdgad_train.trainer.intake import TrainerIntake, sign_of
from sdgad_train.trainer.live_quality import live_quality
from sdgad_train.trainer.model_retention import ModelRetention
from sdgad_train.trainer.rounds import Failed, Round, Verdict, shadow_on_trial
from sdgad_train.trainer.window import Waiting

_NO_FIELDS = "the fields to archive: start a worker, push a model, or give mapping settings"
_REST = 10  # between two readings of the whole archive, in times that one takes

log = structlog.get_logger()


class Trainer:
    """`say` is given each finding, as a sentence. `reread` applies to the first catch-up."""

    def __init__(
        self, config: TrainerConfig, say: Callable[[str], object], reread: bool = False
    ) -> None:
        self._reread = reread
        self._config = config
        self._say = say
        resolve_device(config.scoring.device)
        self._pulse = Liveness("trainer", config.trainer.archive_interval_s, say)
        self._cluster = connect(config.kafka)
        self._cluster.while_reading = self._pulse.linger
        self._holds = ModelRetention()
        self._reviewed: object = None
        self._rest_until = 0.0

    def run_once(self) -> None:
        self._pulse.schema_patience = self._config.kafka.connect_timeout_s
        with self._enrolled():
            if not (fields := self._fields()):
                return
            with self._opened(fields, once=True) as (archive, intake):
                tally = self._catch_up(archive, intake)
                self._say(
                    f"Archived {tally['interactions']:,} new events and {tally['labels']:,} new "
                    f"labels; {tally['bad interactions']:,} events and {tally['bad labels']:,} "
                    "labels were malformed."
                )
                self._review(archive, fields, train=True)

    def serve(self) -> None:
        """For ever. A broker's outage is waited out, and a failed training waits its turn."""
        metrics.PROGRESS_DUE.set_function(lambda: sign_of(self._pulse).progress_due)
        metrics.CATCH_UP_DUE.set_function(lambda: sign_of(self._pulse).catch_up_due)
        with self._enrolled(), serve_http_aside(self._config.trainer, self._pulse.health):
            self._pulse.keep_at(self._work)

    @contextmanager
    def _enrolled(self) -> Iterator[None]:
        """The lock comes first, so that a second trainer changes none of the site's settings."""
        config = self._config
        with exclusive(config.folder, "trainer"):
            given = config.kafka, config.mapping, config.labelling, config.trainer
            enrol(self._cluster, "trainer", *given)
            self._config = replace(
                config, trainer=StoredSettings(self._cluster).under(config.trainer)
            )
            self._registry = Registry(self._cluster)
            yield

    def _work(self) -> None:
        """Until a site is founded, a model pushed or a setting changed that gives other fields."""
        if not (fields := self._fields()):
            return
        with self._opened(fields, once=False) as (archive, intake):
            while self._fields() == fields:
                self._catch_up(archive, intake)
                self._review_if_due(archive, fields)
                time.sleep(self._pulse.pause)

    def _fields(self) -> Fields | None:
        if not (fields := self._config.fields(self._registry)):
            self._pulse.wait_for(_NO_FIELDS)
            self._pulse.catch_up()  # there is nothing to archive yet
        return fields

    @contextmanager
    def _opened(self, fields: Fields, once: bool) -> Iterator[tuple[Archive, TrainerIntake]]:
        config, topics = self._config, Topics.of(fields.kafka)
        if fields.kafka != self._cluster.settings:
            self._cluster.settings = fields.kafka
            self._registry = Registry(self._cluster)
        site = find_site(self._cluster)
        for topic in sorted({*((site and site.input_topics) or ())} - {*topics.inputs}):
            log.warning(f"Workers read {topic}, which is not archived: see --input-topics.")
        recipe_for(config.training, fields.layout)  # a mistake shows now, not weeks later
        self._pulse.state, self._reviewed = "catching up", None
        archive = open_archive(config.folder, fields.mapping)
        decoders = Decoders(fields.mapping, fields.labelling, config.trainer, topics.labels)
        intake, stopped = TrainerIntake(self._cluster, archive, decoders, self._pulse), once
        try:
            yield archive, intake
        except SystemExit:  # a signal
            stopped = True
            raise
        finally:
            intake.close(stopped)

    def _catch_up(self, archive: Archive, intake: TrainerIntake) -> dict[str, int]:
        tally, self._reread = intake.catch_up(self._reread), False
        expire(archive, self._config.trainer.periods().retention)
        self._holds.renew(archive, self._registry)
        for table in NAMES:
            metrics.ARCHIVE_ROWS.labels(table).set(archive.rows(table))
        metrics.LAST_ROUND.set(archive.index.last_round.at)
        return tally

    def _review_if_due(self, archive: Archive, fields: Fields) -> None:
        settings, index = self._config.trainer, archive.index
        self._registry.refresh()
        new_labels, enough = index.labels - index.last_round.labels, settings.retrain_after_labels
        due = (
            time.time() >= index.last_round.at + settings.periods().retrain / 1e6
            or (enough is not None and new_labels >= enough)
            or shadow_on_trial(self._config, self._registry)
        )
        situation = index.written, due, self._registry.pointers
        if situation == self._reviewed or time.monotonic() < self._rest_until:
            return
        self._reviewed = situation
        try:
            self._review(archive, fields, train=due)
        except Failed as failure:
            metrics.FAILURES.inc()
            self._pulse.state = "idle"
            log.error("no candidate; the live model stays", error=str(failure))

    def _review(self, archive: Archive, fields: Fields, train: bool) -> None:
        config = self._config
        if archive.newest is None:
            wanted = f"{config.trainer.min_positives:,} positive labels (--min-positives)"
            self._pulse.wait_for(f"events, and {wanted}: the archive has no events yet")
            return
        began, maturity = time.monotonic(), config.labelling.mature_after()
        with snapshot(archive, fields.layout, fields.mapping.bipartite, maturity) as data:
            self._rest_until = began + _REST * (time.monotonic() - began)
            self._pulse.advance()
            self._registry.refresh()
            estimated, doubtful = estimate(data, maturity, self._registry.manifest)
            self._take_stock(data, doubtful, maturity)
            try:
                if train:
                    self._hold_round(archive, fields, estimated)
                self._pulse.state = "idle"
            except Waiting as what:
                self._pulse.wait_for(str(what))

    def _take_stock(self, data: Snapshot, doubtful: Mask, maturity: int | None) -> None:
        tally, known = data.source.tally, len(data.labels) - data.source.tally.unknown
        metrics.UNKNOWN_IDS.set(tally.not_found)
        self._say(
            f"The archive has {len(data.labels):,} events; {known:,} are labelled or mature, "
            f"{(data.labels == 1).sum():,} of them positive. {tally.not_found:,} labelled ids are "
            "unknown, and are kept."
        )
        metrics.QUALITY.clear()
        span = self._config.trainer.periods().quality
        if quality := live_quality(data, doubtful, span, maturity):
            for measure, bounds in ("precision", quality.precision), ("recall", quality.recall):
                metrics.QUALITY.labels(measure).set(bounds.value)
                metrics.QUALITY.labels(f"{measure}_at_least").set(bounds.low)
            self._say(str(quality))

    def _hold_round(self, archive: Archive, fields: Fields, data: Snapshot) -> None:
        this = Round(self._config, self._registry, fields, data, self._pulse.progress)
        self._registry.refresh()
        if shadow_on_trial(self._config, self._registry):
            self._announce(this.judge_shadow())
            return
        parts = this.plan()
        self._pulse.state = "training"
        log.info(self._pulse.state, **{name: len(part) for name, part in parts._asdict().items()})
        # Whatever the verdict, this data has had its turn. Only a crash or an outage repeats it.
        try:
            self._announce(this.judge(this.train(parts), parts))
        except (Waiting, Failed):
            archive.note_round(time.time())
            raise
        archive.note_round(time.time())

    def _announce(self, verdict: Verdict) -> None:
        metrics.DECISIONS.labels(verdict.decision.outcome).inc()
        self._say(decision_line(*verdict))
