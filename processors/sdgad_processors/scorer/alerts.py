"""Scores to the records of the public topics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isnan
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sdgad_core.decision import decide
from sdgad_core.events.layout import Layout
from sdgad_core.reasons import Cause
from sdgad_io.kafka.records import Outgoing
from sdgad_io.reasons import reasons_for
from sdgad_io.values.parsing import iso_time
from sdgad_processors.wire.payload import Payload, refusing_damage
from sdgad_schemas.messages.events import ALERT_SCHEMA_VERSION, Alert, Score
from sdgad_schemas.settings.mapping import InputMapping

_COLUMNS = ("scores", "late", "repeat", "degraded")

_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Scored:
    payload: Payload
    scores: NDArray[np.float64]  # [N]
    late: NDArray[np.bool_]  # [N]
    repeat: NDArray[np.bool_]  # [N]
    degraded: NDArray[np.bool_]  # [N]
    model: str
    threshold: float

    def __getitem__(self, rows: NDArray[np.intp]) -> "Scored":
        return replace(self, **{name: getattr(self, name)[rows] for name in ("payload", *_COLUMNS)})

    @staticmethod
    def concatenate(parts: Sequence["Scored"]) -> "Scored":
        """All are by one model."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS
        }
        return replace(
            parts[0], payload=Payload.concatenate([part.payload for part in parts]), **columns
        )

    @property
    def flagged(self) -> NDArray[np.bool_]:
        return decide(self.scores, self.threshold)


def scores(topic: str, scored: Scored) -> Iterator[Outgoing]:
    columns = scored.scores, scored.flagged, scored.late, scored.repeat, scored.degraded
    rows = zip(scored.payload.ids, *(column.tolist() for column in columns), strict=True)
    for id_, score, flagged, late, repeat, degraded in rows:
        message = Score(
            id=id_,
            score=score,
            flagged=flagged,
            late=late,
            repeat=repeat,
            degraded=degraded,
            model=scored.model,
        )
        yield Outgoing(topic, _encode(message), id_.encode())


def alerts(
    topic: str, scored: Scored, causes: Sequence[list[Cause]], mapping: InputMapping, layout: Layout
) -> Iterator[Outgoing]:
    """An alert for each of these events."""
    rows = scored.payload.open()
    for row, why in enumerate(reasons_for(causes, rows, mapping, layout)):
        numbers = [None if isnan(x) else x for x in rows.events["numeric"][row].tolist()]
        words = [word or None for word in rows.categories[row]]
        src, dst = rows.endpoints[row]
        with refusing_damage():
            passthrough = msgspec.json.decode(rows.passthrough[row], type=dict[str, msgspec.Raw])
        alert = Alert(
            id=rows.ids[row],
            score=float(scored.scores[row]),
            flagged=True,
            late=bool(scored.late[row]),
            repeat=bool(scored.repeat[row]),
            degraded=bool(scored.degraded[row]),
            model=scored.model,
            src=src,
            dst=dst,
            time=iso_time(int(rows.events["time"][row])),
            threshold=scored.threshold,
            features=dict(zip(layout.numeric + layout.categorical, numbers + words, strict=True)),
            passthrough=passthrough,
            reasons=why,
            schema_version=ALERT_SCHEMA_VERSION,
        )
        yield Outgoing(topic, _encode(alert), alert.id.encode())
