"""Scores to the records of the public topics."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan

import msgspec
import numpy as np
from numpy.typing import NDArray

from sdgad_core.decision import decide
from sdgad_core.events.batch import Batch
from sdgad_core.events.columnar import Columnar
from sdgad_core.events.layout import DST, SRC, Layout, Repeat
from sdgad_io.kafka.records import ProducerRecord
from sdgad_io.reason_sentences import reasons_for
from sdgad_io.values.parsing import iso_time
from sdgad_processors.scorer.live_models import LoadedModel
from sdgad_processors.wire.payload import Payload, refusing_damage
from sdgad_schemas.messages.alerts import ALERT_SCHEMA_VERSION, Alert, Score
from sdgad_schemas.settings.mapping import InputMapping

_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Scored(Columnar):
    payload: Payload
    batch: Batch
    scores: NDArray[np.float64]  # [N]
    degraded: NDArray[np.bool_]  # [N]

    @property
    def repeat(self) -> NDArray[np.bool_]:
        repeat: NDArray[np.bool_] = self.batch.repeats != Repeat.NONE
        return repeat


def scores(topic: str, scored: Scored, model: LoadedModel) -> Iterator[ProducerRecord]:
    flags = decide(scored.scores, model.threshold)
    columns = scored.scores, flags, scored.batch.late, scored.repeat, scored.degraded
    rows = zip(scored.payload.ids, *(column.tolist() for column in columns), strict=True)
    for id_, score, flagged, late, repeat, degraded in rows:
        message = Score(
            id=id_,
            score=score,
            flagged=flagged,
            late=late,
            repeat=repeat,
            degraded=degraded,
            model=model.version,
        )
        yield ProducerRecord(topic, _encode(message), id_.encode())


def alerts(
    topic: str, scored: Scored, model: LoadedModel, mapping: InputMapping, layout: Layout
) -> Iterator[ProducerRecord]:
    """An alert for each of these events."""
    rows, late, repeat = scored.payload.open(layout), scored.batch.late, scored.repeat
    for row, why in enumerate(reasons_for(model.explain(scored.batch), rows, mapping, layout)):
        numbers = [None if isnan(x) else x for x in rows.events["numeric"][row].tolist()]
        words = [word or None for word in rows.categories[row]]
        endings = [ending or None for ending in rows.entities[row]]  # a frame has no more of them
        with refusing_damage():
            passthrough = msgspec.json.decode(rows.passthrough[row], type=dict[str, msgspec.Raw])
        alert = Alert(
            id=rows.ids[row],
            score=float(scored.scores[row]),
            flagged=True,
            late=bool(late[row]),
            repeat=bool(repeat[row]),
            degraded=bool(scored.degraded[row]),
            model=model.version,
            src=rows.endpoints[row, SRC],
            dst=rows.endpoints[row, DST] or None,
            entities=dict(zip(layout.entities, endings, strict=True)),
            time=iso_time(int(rows.events["time"][row])),
            threshold=model.threshold,
            features=dict(zip(layout.numeric + layout.categorical, numbers + words, strict=True)),
            passthrough=passthrough,
            reasons=why,
            schema_version=ALERT_SCHEMA_VERSION,
        )
        yield ProducerRecord(topic, _encode(alert), alert.id.encode())
