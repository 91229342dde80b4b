"""The scorer's stage: every R-th batch. It holds no table."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sdgad_core.decision import decide
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import Repeat
from sdgad_io.kafka.records import Outgoing, Partition
from sdgad_io.site.definition import Site
from sdgad_io.values.hashing import Hashing
from sdgad_io.values.rows import Operation
from sdgad_processors.runtime import metrics
from sdgad_processors.runtime.checkpoint import Checkpoints
from sdgad_processors.runtime.config import WorkerConfig
from sdgad_processors.runtime.positions import SCORERS_SKIPS, Position, Proof
from sdgad_processors.runtime.stage import Link, Slice
from sdgad_processors.scorer import alerts
from sdgad_processors.scorer.alerts import Scored
from sdgad_processors.scorer.input_checks import InputChecker
from sdgad_processors.scorer.join import BatchJoin, JoinedBatch
from sdgad_processors.scorer.live_models import LiveModels, LoadedModel
from sdgad_processors.wire import frames
from sdgad_processors.wire.frames import ContextsFrame

_MOST_PROOFS = 100  # in one position
_COUNTERS = {
    "scored": metrics.SCORED,
    "late": metrics.LATE,
    "degraded": metrics.DEGRADED,
    "alerts": metrics.ALERTS,
    "withheld": metrics.WITHHELD,
} | {reason: metrics.SKIPPED.labels(reason) for reason in SCORERS_SKIPS}


class ScorerStage:
    """It asks `serving` before each step, which is how a new model takes over."""

    def __init__(
        self,
        config: WorkerConfig,
        site: Site,
        link: Link,
        serving: Callable[[], LiveModels],
        number: int,
    ) -> None:
        self._config = config
        self._layout = site.layout
        self._mapping = config.input_mapping(site, site.shape, site.history)
        self._alerting = config.alerting(self._mapping)
        self._shape = site.shape
        self._may_merge = site.hashing is Hashing.OVERLAPPING
        self._serving = serving
        self._source = Partition(config.topics.contexts, number)
        self._checkpoints = Checkpoints[Position](
            "scorer",
            link,
            Partition(config.topics.scorer_positions, number),
            config.checkpoint_interval,
        )
        self._output: list[Outgoing] = []
        self._uncounted = Counter[str]()  # until the next checkpoint
        self._proofs: list[Proof] = []
        self._sent: list[NDArray[np.int64]] = []  # of the events that were scored

    def recover(self) -> dict[Partition, int]:
        position = self._checkpoints.recover(Position)
        position = position or Position(batch=self._source.number, offset=0)
        self._assembly = BatchJoin(self._layout, self._shape, position.batch)
        self._offset, self._committed_batch = position.offset, position.batch
        self._totals = Counter(position.totals)
        self._lookout, self._shadows_lookout = InputChecker(position.findings), InputChecker()
        return {self._source: self._offset}

    def wants(self, partition: Partition) -> bool:
        """Always: the missing part may be the next record. The sequencer's lead is the bound."""
        return True

    def feed(self, fetched: Slice) -> None:
        for offset, value in zip(fetched.offsets, fetched.values, strict=True):
            self._assembly.add(frames.decode(value, ContextsFrame, self._layout), offset)
        self._offset = fetched.end

    def step(self, now: float) -> float:
        settings, serving = self._config.worker, self._serving()
        flagged = []
        while taken := self._assembly.take(settings.batch_size):
            flagged += self._score(serving, taken)
        if flagged:
            self._alert(serving.live, *zip(*flagged, strict=True))

        uncommitted = self._assembly.next_batch - self._committed_batch
        behind = 4 * uncommitted >= settings.max_batches_ahead
        if self._output or self._proofs or behind or now >= self._checkpoints.due_at:
            self.checkpoint(now)
        return self._checkpoints.due_at

    def checkpoint(self, now: float) -> None:
        self._totals += self._uncounted
        position = Position(
            batch=self._assembly.next_batch,
            offset=self._assembly.oldest_offset(self._offset),
            totals=dict(self._totals),
            proofs=self._proofs,
            findings=self._lookout.findings(self._serving().live),
        )
        self._checkpoints.commit(now, position, self._output, {self._source: position.offset})
        for name, amount in self._uncounted.items():
            _COUNTERS[name].inc(amount)
        if self._sent:
            metrics.LATENCY.observe_all(time.time() - np.concatenate(self._sent) / 1000)
        self._output, self._proofs, self._sent = [], [], []
        self._committed_batch = position.batch
        self._uncounted.clear()

    def _score(self, serving: LiveModels, taken: JoinedBatch) -> list[tuple[Scored, Batch]]:
        """Returns the events that call for alerts, if there are any."""
        taken = self._pass_over(serving.live, taken)
        payload, batch = taken.payload, taken.batch
        if not len(payload):
            return []
        (live, shadow), topics = serving, self._config.topics
        scored = self._scored(live, self._lookout, taken)
        if self._may_merge:
            self._lookout.count_merged(batch)
        if self._config.worker.emit_scores:
            self._output += alerts.scores(topics.scores, scored)
        if shadow:
            shadowed = self._scored(shadow, self._shadows_lookout, taken)
            self._output += alerts.scores(topics.shadow_scores, shadowed)

        times, alerting = batch.events["time"], self._alerting
        news = _newly_flagged(live, scored, taken)
        due = np.flatnonzero(news & (times >= alerting.start) & (times < alerting.stop))
        self._sent.append(payload.sent)
        self._uncounted["scored"] += len(payload)
        self._uncounted["late"] += int(scored.late.sum())
        self._uncounted["degraded"] += int(scored.degraded.sum())
        self._uncounted["alerts"] += len(due)
        self._uncounted["withheld"] += int(news.sum()) - len(due)
        return [(scored[due], batch[due])] if len(due) else []

    def _scored(self, model: LoadedModel, lookout: InputChecker, taken: JoinedBatch) -> Scored:
        batch = taken.batch
        degraded = lookout.check(model, batch, self._assembly.next_batch)
        marks = batch.late, batch.repeats != Repeat.NONE, degraded
        return Scored(taken.payload, model.score(batch), *marks, model.version, model.threshold)

    def _pass_over(self, model: LoadedModel, taken: JoinedBatch) -> JoinedBatch:
        """Counts what is not to be scored, and returns the rest."""
        kinds, batch = taken.payload.kinds, taken.batch
        events, same = kinds == Operation.SCORE, batch.repeats == Repeat.SAME
        if len(wanted := np.flatnonzero(events & ~same)) == len(batch):
            return taken
        self._uncounted["repeat"] += int(np.sum(events & same))
        self._uncounted["late"] += int(np.sum(events & same & batch.late))
        self._uncounted["warming"] += int(np.sum(kinds == Operation.WARM))
        self._uncounted["erasure"] += int(np.sum(kinds == Operation.FORGET))
        if len(probes := np.flatnonzero(kinds == Operation.PROBE)):
            self._prove(model, batch[probes])
        return taken[wanted]

    def _prove(self, model: LoadedModel, probes: Batch) -> None:
        ids, scores = probes.events["id"].tolist(), model.try_out(probes).tolist()
        self._proofs += [Proof(*pair, model.version) for pair in zip(ids, scores, strict=True)]
        del self._proofs[:-_MOST_PROOFS]
        self._uncounted["probe"] += len(probes)

    def _alert(
        self, model: LoadedModel, scored: Sequence[Scored], batches: Sequence[Batch]
    ) -> None:
        """Together, since explaining one event costs as much as a dozen more."""
        causes = model.explain(Batch.concatenate(batches))
        self._output += alerts.alerts(
            self._config.topics.alerts,
            Scored.concatenate(scored),
            causes,
            self._mapping,
            self._layout,
        )


def _newly_flagged(model: LoadedModel, scored: Scored, taken: JoinedBatch) -> NDArray[np.bool_]:
    """A payment's copies reach different scorers, so its former features are scored again."""
    news = scored.flagged
    if len(rows := np.flatnonzero(news & scored.repeat)):
        former = replace(taken.batch[rows], events=taken.former.take(rows))
        news[rows] = ~decide(model.try_out(former), model.threshold)
    return news
