"""The scorer's stage: every R-th batch. It holds no table."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from itertools import repeat
from operator import le

import numpy as np
from numpy.typing import NDArray

from sdgad_core.decision import decide
from sdgad_core.events.layout import Repeat
from sdgad_core.events.operations import IS_SCORED, MADE_UP, SKIPPED_AS, Operation
from sdgad_io.kafka.records import Partition, ProducerRecord
from sdgad_io.site import position_records
from sdgad_io.site.definition import KINDS, Site, SitePosition
from sdgad_io.values.hashing import Hashing
from sdgad_processors.runtime.checkpoint import Checkpoints
from sdgad_processors.runtime.config import WorkerConfig
from sdgad_processors.runtime.positions import Position, ProbeResult
from sdgad_processors.runtime.stage import Slice, Stage, StageClient
from sdgad_processors.scorer import alerts, metrics
from sdgad_processors.scorer.alerts import Scored
from sdgad_processors.scorer.input_checks import InputChecker
from sdgad_processors.scorer.join import BatchJoin, JoinedBatch
from sdgad_processors.scorer.live_models import LiveModels, LoadedModel
from sdgad_processors.wire import frames
from sdgad_processors.wire.frames import ContextsFrame
from sdgad_processors.wire.widths import Widths
from sdgad_schemas.errors import UserError

_MOST_PROBES = 100  # in one position


class ScorerStage(Stage):
    """It asks `live_models` before each step, which is how a new model takes over."""

    def __init__(
        self,
        config: WorkerConfig,
        site: Site,
        client: StageClient,
        live_models: Callable[[], LiveModels],
        number: int,
    ) -> None:
        self._config = config
        self._client = client
        self._first = site.first_layout
        self._adopt(site)
        self._alerting = config.alerting(self._mapping)
        self._shape = site.shape
        self._may_merge = site.hashing is Hashing.OVERLAPPING
        self._live_models = live_models
        self._source = Partition(config.topics.contexts, number)
        positions = Partition(config.topics.scorer_positions, number)
        self._checkpoints = Checkpoints[Position]("scorer", config.worker, client, positions)
        self._output: list[ProducerRecord] = []
        self._uncounted = Counter[str]()  # until the next checkpoint
        self._probes: list[ProbeResult] = []
        self._sent: list[NDArray[np.int64]] = []  # of the events that were scored

    def recover(self) -> dict[Partition, int]:
        position = self._checkpoints.recover(Position)
        position = position or Position(batch=self._source.number, offset=0)
        self._join = BatchJoin(self._first, self._shape, position.batch)
        self._offset, self._totals = position.offset, Counter(position.totals)
        self._checker, self._shadow_checker = InputChecker(position.input_levels), InputChecker()
        return {self._source: self._offset}

    def feed(self, fetched: Slice) -> None:
        for offset, value in zip(fetched.offsets, fetched.values, strict=True):
            frame = frames.decode(value, ContextsFrame, self._first)
            self._reach(frame.widths or self._first.widths)
            self._join.add(frame, offset)
        self._offset = fetched.end

    def step(self, now: float) -> float:
        models, flagged = self._live_models(), []
        for model in filter(None, models):
            self._reach(model.widths)
        size = self._config.worker.batch_size
        # One that had only reports is empty, and others may follow it.
        while (joined := self._join.take(size, self._layout)) is not None:
            flagged += self._score(models, joined)
        if flagged:  # together, since explaining one event costs as much as a dozen more
            topic, scored = self._config.topics.alerts, Scored.concatenate(flagged)
            self._output += alerts.alerts(topic, scored, models.live, self._mapping, self._layout)
        if self._output or self._probes or self._checkpoints.is_due(now, self._join.next_batch):
            self.checkpoint(now)
        return self._checkpoints.due_at

    def checkpoint(self, now: float) -> None:
        self._totals += self._uncounted
        position = Position(
            batch=self._join.next_batch,
            offset=self._join.oldest_offset(self._offset),
            totals=dict(self._totals),
            probe_results=self._probes,
            input_levels=self._checker.levels(self._live_models().live),
        )
        self._checkpoints.commit(now, position, self._output, {self._source: position.offset})
        for name, amount in self._uncounted.items():
            metrics.TOTALS[name].inc(amount)
        if self._sent:
            metrics.LATENCY.observe_all(time.time() - np.concatenate(self._sent) / 1000)
        self._output, self._probes, self._sent = [], [], []
        self._uncounted.clear()

    def _adopt(self, site: Site) -> None:
        self._layout, self._mapping = site.layout, self._config.input_mapping(site)
        for kind in KINDS:
            for name in getattr(site.mapping, kind):
                metrics.FIELDS.labels(kind, name).set(1)

    def _reach(self, widths: Widths) -> None:
        """Learns the names of further fields. The sequencer commits them with their first frame."""
        if all(map(le, widths, self._layout.widths)):
            return
        positions = Partition(self._config.topics.sequencer_positions, 0)
        for records in deque(self._client.read(positions, 0), maxlen=1):
            self._adopt(position_records.decode(records[-1].value or b"", SitePosition).site)
        if not all(map(le, widths, self._layout.widths)):
            raise UserError(
                f"A frame or a model has fields that {positions} does not name: positions were "
                "deleted or restored. Rebuild the site under a new --prefix."
            )

    def _score(self, models: LiveModels, joined: JoinedBatch) -> list[Scored]:
        """Returns the events that call for alerts, if there are any."""
        (live, shadow), topics = models, self._config.topics
        joined = self._skip_unscored(live, joined)
        if not len(batch := joined.batch):
            return []
        scored = self._scored(live, self._checker, joined)
        if self._may_merge:
            self._checker.count_merged(batch)
        if self._config.worker.emit_scores:
            self._output += alerts.scores(topics.scores, scored, live)
        if shadow:
            shadowed = self._scored(shadow, self._shadow_checker, joined)
            self._output += alerts.scores(topics.shadow_scores, shadowed, shadow)

        times, alerting = batch.events["time"], self._alerting
        news = _newly_flagged(live, scored, joined)
        due = np.flatnonzero(news & (times >= alerting.start) & (times < alerting.stop))
        self._sent.append(joined.payload.sent)
        self._uncounted["scored"] += len(batch)
        self._uncounted["late"] += int(batch.late.sum())
        self._uncounted["degraded"] += int(scored.degraded.sum())
        self._uncounted["alerts"] += len(due)
        self._uncounted["withheld"] += int(news.sum()) - len(due)
        return [scored[due]] if len(due) else []

    def _scored(self, model: LoadedModel, checker: InputChecker, joined: JoinedBatch) -> Scored:
        degraded = checker.check(model, joined.batch, self._join.next_batch)
        return Scored(joined.payload, joined.batch, model.score(joined.batch), degraded)

    def _skip_unscored(self, model: LoadedModel, joined: JoinedBatch) -> JoinedBatch:
        """Counts what is to have no published score, answers probes, and returns the rest."""
        operations, batch = joined.payload.operations % MADE_UP, joined.batch
        events, same = IS_SCORED[operations], batch.repeats == Repeat.SAME
        if len(wanted := np.flatnonzero(events & ~same)) == len(batch):
            return joined
        self._uncounted["repeat"] += int(np.sum(events & same))
        self._uncounted["late"] += int(np.sum(events & same & batch.late))
        for operation, reason in SKIPPED_AS.items():
            self._uncounted[reason] += int(np.sum(operations == operation))
        if (probing := operations == Operation.PROBE).any():
            probes = batch[probing]
            ids, scores = probes.events["id"].tolist(), model.score_unmonitored(probes).tolist()
            self._probes += map(ProbeResult, ids, scores, repeat(model.version))
            del self._probes[:-_MOST_PROBES]
        return joined[wanted]


def _newly_flagged(model: LoadedModel, scored: Scored, joined: JoinedBatch) -> NDArray[np.bool_]:
    """A payment's copies reach different scorers, so its former features are scored again."""
    news = decide(scored.scores, model.threshold)
    if len(rows := np.flatnonzero(news & scored.repeat)):
        former = replace(joined.batch[rows], events=joined.former.take(rows))
        news[rows] = ~decide(model.score_unmonitored(former), model.threshold)
    return news
