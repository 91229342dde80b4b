"""Scores and decisions to the records of the public topics."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isnan
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats, Mask
from sdgad_core.decision import Decisions
from sdgad_core.events.batch import Batch
from sdgad_core.events.columnar import Columnar
from sdgad_core.events.layout import Layout, Repeat
from sdgad_io.kafka.records import ProducerRecord
from sdgad_io.policies.decider import Decider
from sdgad_io.reason_sentences import reasons_for
from sdgad_io.topics.names import Topics
from sdgad_io.values.rows import Objects, Rows, last_four
from sdgad_processors.scorer.live_models import LoadedModel
from sdgad_processors.wire.payload import Payload, refusing_damage
from sdgad_schemas.messages.alerts import ALERT_SCHEMA_VERSION, Alert, Score
from sdgad_schemas.messages.decisions import Decision
from sdgad_schemas.policy import ACTIONS
from sdgad_schemas.settings.mapping import InputMapping

_encode = msgspec.json.Encoder().encode


class Judge(NamedTuple):
    """What scores and decides a batch, whose layout this is."""

    model: LoadedModel
    decider: Decider
    layout: Layout

    def decide(self, batch: Batch, scores: Floats, text: Callable[[], Rows]) -> Decisions:
        return self.decider.decide(batch, self.layout.windows, scores, self.model.threshold, text)


@dataclass(frozen=True)
class Scored(Columnar):
    payload: Payload
    batch: Batch
    scores: Floats  # [N]
    degraded: Mask  # [N]
    decisions: Decisions  # the stream's own
    answers: Objects  # [N] of the `Decision` that `serve` gave, or None
    actions: NDArray[np.uint8]  # [N] of Action: the answer's, if there is one
    alerted: Mask  # [N], once that is known

    @property
    def repeat(self) -> Mask:
        repeat: Mask = self.batch.repeats != Repeat.NONE
        return repeat


def scores(topic: str, scored: Scored, judge: Judge) -> Iterator[ProducerRecord]:
    model, decider, _ = judge
    columns = scored.scores, scored.decisions.flagged, scored.batch.late, scored.repeat
    lists = (c.tolist() for c in (*columns, scored.degraded, scored.actions, scored.answers))
    rows = zip(scored.payload.ids, decider.names(scored.decisions.matched), *lists, strict=True)
    for id_, rules, score, flagged, late, repeat, degraded, action, answer in rows:
        message = Score(
            id=id_,
            score=score,
            flagged=flagged,
            late=late,
            repeat=repeat,
            degraded=degraded,
            model=model.version,
            decision=ACTIONS[action],
            rules=answer.rules if answer else rules,
            policy=answer.policy if answer else decider.version,
        )
        yield ProducerRecord(topic, _encode(message), id_.encode())


def alerts_and_decisions(
    topics: Topics, scored: Scored, judge: Judge, mapping: InputMapping
) -> Iterator[ProducerRecord]:
    """Of events that are `alerted`, or matched a rule. `serve` has recorded its own decisions."""
    model, decider, layout = judge
    rows = scored.payload.open(layout)
    decisions = decider.records(scored.decisions, rows, scored.batch, layout.windows)
    served = scored.answers.astype(bool)
    if len(explained := np.flatnonzero(decider.needs_reasons(scored.decisions) & ~served)):
        causes = model.explain(scored.batch[explained])
        reasons = reasons_for(causes, rows[explained], mapping, layout)
        for row, why in zip(explained.tolist(), reasons, strict=True):
            decisions[row].reasons = why
    late = scored.batch.late
    for row, (own, answer) in enumerate(zip(decisions, scored.answers.tolist(), strict=True)):
        own.score, own.model, own.threshold = (
            float(scored.scores[row]),
            model.version,
            model.threshold,
        )
        if own.rules and not answer:
            yield ProducerRecord(topics.decisions, _encode(own), own.id.encode())
        if scored.alerted[row]:
            marks = bool(late[row]), bool(scored.degraded[row])
            alert = _alert(own, answer or own, rows, row, layout, *marks)
            yield ProducerRecord(topics.alerts, _encode(alert), own.id.encode())


def _alert(
    own: Decision, given: Decision, rows: Rows, row: int, layout: Layout, late: bool, degraded: bool
) -> Alert:
    """The answer that was `given` is the truth. Only one without a score takes the stream's."""
    scored = own if given.score is None else given
    numbers = [None if isnan(x) else x for x in rows.events["numeric"][row].tolist()]
    words = [word or None for word in rows.categories[row]]
    endings = [ending or None for ending in last_four(rows.entities[row])]
    with refusing_damage():
        passthrough = msgspec.json.decode(rows.passthrough[row], type=dict[str, msgspec.Raw])
    return Alert(
        id=own.id,
        score=scored.score or 0.0,
        flagged=scored.flagged,
        late=late,
        repeat=own.repeat,
        degraded=degraded,
        model=scored.model or "",
        decision=given.decision,
        rules=given.rules,
        policy=given.policy,
        rule=given.rule,
        served=given.served,
        src=own.src,
        dst=own.dst,
        entities=dict(zip(layout.entities, endings, strict=True)),
        time=own.time,
        threshold=scored.threshold or 0.0,
        features=dict(zip(layout.numeric + layout.categorical, numbers + words, strict=True)),
        passthrough=passthrough,
        reasons=given.reasons,
        schema_version=ALERT_SCHEMA_VERSION,
    )
