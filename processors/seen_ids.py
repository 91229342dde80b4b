"""One state partition's seen ids, by which its busy accounts tell repeats."""

from collections import defaultdict

import numpy as np

from processors import seen_blocks
from processors.table import Change, Table
from sdgad_core.batch import as_bytes
from sdgad_core.layout import HOUR, Records
from sdgad_core.neighborhoods.deduplication import KEY_BYTES

_DROPPED_AT_ONCE = 2000  # blocks


class SeenIds:
    """Make it once the table is restored. The ids' `lifetime` may change from call to call."""

    def __init__(self, table: Table, max_block_bytes: int) -> None:
        self._table = table
        self._max_block_bytes = max_block_bytes
        self._uncommitted = defaultdict[int, dict[bytes, bytes]](dict)  # by generation and key
        self._generations: set[int] = set()
        start = seen_blocks.BLOCKS
        while (found := table.scan(start, 1)) and seen_blocks.is_block(found[0][0]):
            self._generations.add(generation := seen_blocks.generation_of(found[0][0]))
            start = seen_blocks.block_key(generation + 1)

    def add(self, seen: Records, lifetime: int) -> None:
        span = max(lifetime, HOUR)
        generations = (seen["time"] // span + 1) * span
        for generation in set(generations.tolist()):
            some = seen.compress(generations == generation)
            keys = seen_blocks.id_keys(generation, some)
            self._uncommitted[generation].update(zip(keys, as_bytes(some), strict=True))

    def recall(self, wanted: Records, lifetime: int) -> Records:
        """Those with the keys of these. Where a key was written again, the older comes first."""
        rows: list[bytes] = []
        for generation in sorted(self._generations | self._uncommitted.keys()):
            asked = wanted.compress(wanted["time"] - lifetime < generation)
            keys = seen_blocks.id_keys(generation, asked)
            if generation in self._generations and any(values := self._table.get(keys)):
                pairs = zip(keys, values, strict=True)
                rows += [key[-KEY_BYTES:] + value for key, value in pairs if value]
            rows += filter(None, map(self._uncommitted.get(generation, {}).get, keys))
        return np.frombuffer(b"".join(rows), wanted.dtype)

    def take_changes(self, number: int, now: int | None, lifetime: int) -> list[Change]:
        """For a checkpoint. Its blocks are numbered from `number`, which no other has had."""
        # An eighth more than their lifetime allows for late repeats.
        changes = [] if now is None else self._drop_before(now - lifetime - lifetime // 8)
        for generation, by_key in self._uncommitted.items():
            for block in seen_blocks.pack(list(by_key.values()), self._max_block_bytes):
                changes.append((seen_blocks.block_key(generation, number + len(changes)), block))
        self._generations |= self._uncommitted.keys()
        self._uncommitted.clear()
        return changes

    def _drop_before(self, horizon: int) -> list[Change]:
        overdue = {generation for generation in self._generations if generation < horizon}
        if not overdue:
            return []
        oldest = self._table.scan(seen_blocks.BLOCKS, _DROPPED_AT_ONCE)
        keys = [key for key, _ in oldest if key < seen_blocks.block_key(horizon)]
        if len(keys) < _DROPPED_AT_ONCE:
            self._generations -= overdue
        return [(key, None) for key in keys]
