"""Collects the parts of one scorer partition's batches, and hands them on whole and in order."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.batch import Batch, join
from sdgad_core.events.columnar import Columnar
from sdgad_core.events.layout import Layout, Records, Repeat
from sdgad_io.topics.names import Partitioning
from sdgad_processors.wire.frames import SLOT, ContextsFrame
from sdgad_processors.wire.payload import Payload
from sdgad_schemas.errors import UserError


@dataclass
class _Partial:
    offset: int  # of its first part
    updates: int = 0
    parts: dict[int, ContextsFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class JoinedBatch(Columnar):
    payload: Payload
    batch: Batch
    former: Records  # [N] of Layout.event: a changed repeat has the features of the copy before it

    def __getitem__(self, rows: NDArray[np.intp]) -> "JoinedBatch":
        """It keeps all the entries, which is quicker where few events are left out."""
        payload, contexts = self.payload[rows], self.batch.contexts.take(rows, axis=0)
        batch = Batch(payload.events, contexts, self.batch.entries)
        return JoinedBatch(payload, batch, self.former.take(rows))


class BatchJoin:
    def __init__(self, layout: Layout, shape: Partitioning, next_batch: int) -> None:
        self._layout = layout
        self._shape = shape
        self._partials: dict[int, _Partial] = {}
        self.next_batch = next_batch

    def oldest_offset(self, default: int) -> int:
        return min((partial.offset for partial in self._partials.values()), default=default)

    def add(self, frame: ContextsFrame, offset: int) -> None:
        """A state partition that recovers sends its parts again; copies are dropped."""
        if frame.batch < self.next_batch:
            return
        partial = self._partials.setdefault(frame.batch, _Partial(offset))
        if frame.part not in partial.parts:
            partial.parts[frame.part] = frame
            partial.updates += len(frame.operations)

    def take(self, size: int) -> JoinedBatch | None:
        """Whole batches, merged up to `size` events. Under load, more of them are ready."""
        ready = self._ready()
        if not ready:
            return None
        events = np.cumsum([partial.updates // len(self._layout.roles) for partial in ready])
        taken = []
        for _ in range(max(1, int(np.searchsorted(events, size, "right")))):
            taken.append(self._join(list(self._partials.pop(self.next_batch).parts.values())))
            self.next_batch += self._shape.scorers
        return JoinedBatch.concatenate(taken)

    def _ready(self) -> list[_Partial]:
        ready: list[_Partial] = []
        while True:
            partial = self._partials.get(self.next_batch + len(ready) * self._shape.scorers)
            if partial is None or len(partial.parts) < self._shape.state:
                return ready
            ready.append(partial)

    def _join(self, parts: list[ContextsFrame]) -> JoinedBatch:
        layout, roles = self._layout, len(self._layout.roles)
        entries = [np.frombuffer(part.entries, layout.entry) for part in parts]
        contexts = join([np.frombuffer(part.contexts, layout.context) for part in parts])
        starts = np.cumsum([0, *map(len, entries[:-1])])
        contexts["stop"] += np.repeat(starts, [len(part.operations) for part in parts])
        slots = np.frombuffer(b"".join(part.slots for part in parts), SLOT)
        order = np.argsort(slots)
        if len(order) % roles:
            raise UserError(
                f"The frames of batch {self.next_batch} are damaged: an update is missing."
            )
        operations = np.frombuffer(b"".join(part.operations for part in parts), np.uint8)
        packed = b"".join(part.payload for part in parts)
        payload = Payload.from_bytes(layout, packed, operations.take(order[::roles]))
        former = payload.events
        if copies := b"".join(part.former for part in parts):
            former, rows = former.copy(), slots[contexts["repeat"] == Repeat.CHANGED] // roles
            for name in "numeric", "categorical":
                former[name][rows] = np.frombuffer(copies, layout.entry)[name]
        batch = Batch(payload.events, contexts.take(order).reshape(-1, roles), join(entries))
        return JoinedBatch(payload, batch, former)
