"""The state in dictionaries: what training and files use in place of RocksDB."""

import numpy as np
from numpy.typing import ArrayLike

from sdgad_core.arrays import Mask
from sdgad_core.events.batch import Batch, as_bytes
from sdgad_core.events.layout import Layout, Records
from sdgad_core.events.operations import MADE_UP, Operation
from sdgad_core.events.updates import split
from sdgad_core.state.advance import advance
from sdgad_core.state.deduplication import KEY_BYTES


class MemoryGraph:
    """A `NodeStore`. A file is known beforehand, so only its `repeated` ids are remembered."""

    def __init__(self, layout: Layout, repeated: ArrayLike = ()) -> None:
        self._layout = layout
        self._repeated = np.unique(np.asarray(repeated, np.int64))
        self.records: dict[int, bytes] = {}
        self._seen: dict[bytes, bytes] = {}

    def observe(self, events: Records, probes: Mask | None = None) -> Batch:
        operations = np.full(len(events), Operation.SCORE, np.uint8)
        operations[~self._may_repeat(events)] |= MADE_UP
        if probes is not None:
            operations[probes] = Operation.PROBE
        contexts, entries, _ = advance(self._layout, split(self._layout, events, operations), self)
        return Batch(events, contexts.reshape(-1, len(self._layout.roles)), entries)

    def load(self, nodes: list[int]) -> list[bytes | None]:
        return list(map(self.records.get, nodes))

    def recall(self, wanted: Records, lifetime: int) -> Records:
        found = (self._seen.get(row[:KEY_BYTES], b"") for row in as_bytes(wanted))
        return np.frombuffer(b"".join(found), wanted.dtype)

    def save(self, records: dict[int, bytes], seen: Records) -> None:
        self.records |= records
        self._seen |= {row[:KEY_BYTES]: row for row in as_bytes(seen[self._may_repeat(seen)])}

    def _may_repeat(self, rows: Records) -> Mask:
        ids = rows["id"]
        return self._repeated.searchsorted(ids, "right") > self._repeated.searchsorted(ids)
