"""Collects the parts of one scorer partition's batches, and hands them on whole and in order."""

from dataclasses import dataclass, field

import numpy as np

from processors.cargo import Cargo
from processors.frames import SLOT, ContextsFrame
from schemas.errors import UserError
from sdgad_core.batch import Batch, join
from sdgad_core.layout import Layout
from sdgad_io.kafka.topics import Shape


@dataclass
class _Partial:
    offset: int  # of its first part
    halves: int = 0
    parts: dict[int, ContextsFrame] = field(default_factory=dict)


class Assembly:
    def __init__(self, layout: Layout, shape: Shape, next_batch: int) -> None:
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
            partial.halves += len(frame.kinds)

    def take(self, size: int) -> tuple[Cargo, Batch] | None:
        """Whole batches, merged up to `size` events. Under load, more of them are ready."""
        ready = self._ready()
        if not ready:
            return None
        events = np.cumsum([partial.halves // 2 for partial in ready])
        taken = []
        for _ in range(max(1, int(np.searchsorted(events, size, "right")))):
            taken.append(self._join(list(self._partials.pop(self.next_batch).parts.values())))
            self.next_batch += self._shape.scorers
        if len(taken) == 1:
            return taken[0]
        cargo, batches = zip(*taken, strict=True)
        return Cargo.concatenate(cargo), Batch.concatenate(batches)

    def _ready(self) -> list[_Partial]:
        ready: list[_Partial] = []
        while True:
            partial = self._partials.get(self.next_batch + len(ready) * self._shape.scorers)
            if partial is None or len(partial.parts) < self._shape.state:
                return ready
            ready.append(partial)

    def _join(self, parts: list[ContextsFrame]) -> tuple[Cargo, Batch]:
        layout = self._layout
        entries = [np.frombuffer(part.entries, layout.entry) for part in parts]
        contexts = join([np.frombuffer(part.contexts, layout.context) for part in parts])
        starts = np.cumsum([0, *map(len, entries[:-1])])
        contexts["stop"] += np.repeat(starts, [len(part.kinds) for part in parts])
        order = np.argsort(np.frombuffer(b"".join(part.slots for part in parts), SLOT))
        if len(order) % 2:
            raise UserError(
                f"The frames of batch {self.next_batch} are damaged: a half is missing."
            )
        kinds = np.frombuffer(b"".join(part.kinds for part in parts), np.uint8).take(order[::2])
        cargo = Cargo.from_bytes(layout, b"".join(part.cargo for part in parts), kinds)
        return cargo, Batch(cargo.events, contexts.take(order).reshape(-1, 2), join(entries))
