"""One state partition's seen ids, by which its busy accounts tell repeats."""

from collections.abc import Iterable
from itertools import count

import numpy as np

from processors import seen_blocks
from processors.table import Change, Table
from sdgad_core.layout import HOUR, Records
from sdgad_core.neighborhoods.deduplication import KEY_BYTES

_DROPPED_AT_ONCE = 500  # blocks


class SeenIds:
    """Make it once the table is restored. The ids' `lifetime` may change from call to call."""

    def __init__(self, table: Table, entry: np.dtype[np.void], max_block_bytes: int) -> None:
        self._table = table
        self._entry = entry
        self._room = max_block_bytes
        # Those since the last checkpoint, and the place of each key's latest.
        self._rows, self._places = bytearray(), dict[int, int]()
        self._generations: set[int] = set()
        start = seen_blocks.BLOCKS
        while (found := table.scan(start, 1)) and seen_blocks.is_block(found[0][0]):
            self._generations.add(generation := seen_blocks.generation_of(found[0][0]))
            start = seen_blocks.block_key(generation + 1)

    def add(self, seen: Records) -> None:
        self._places.update(zip(_digests(seen), count(len(self._rows) // seen.itemsize)))
        self._rows += seen.tobytes()

    def recall(self, wanted: Records, lifetime: int) -> Records:
        """Those with the keys of these. Where a key was written again, the older comes first."""
        stored: list[bytes] = []
        for generation in sorted(self._generations):
            asked = wanted.compress(wanted["time"] - lifetime < generation)
            keys = seen_blocks.id_keys(generation, asked)
            if any(values := self._table.get(keys)):
                pairs = zip(keys, values, strict=True)
                stored += [key[-KEY_BYTES:] + value for key, value in pairs if value]
        uncommitted = self._uncommitted(self._places.keys() & _digests(wanted))
        return np.frombuffer(b"".join([*stored, uncommitted.tobytes()]), self._entry)

    def take_changes(self, number: int, now: int | None, lifetime: int) -> list[Change]:
        """For a checkpoint. Its blocks are numbered from `number`, which no other has had."""
        # An eighth more than their lifetime allows for late repeats.
        changes = [] if now is None else self._drop_before(now - lifetime - lifetime // 8)
        seen, span = self._uncommitted(self._places), max(lifetime, HOUR)
        generations = (seen["time"] // span + 1) * span
        for generation in np.unique(generations).tolist():
            self._generations.add(generation)
            for block in seen_blocks.pack(seen.compress(generations == generation), self._room):
                changes.append((seen_blocks.block_key(generation, number + len(changes)), block))
        self._rows, self._places = bytearray(), {}
        return changes

    def _uncommitted(self, digests: Iterable[int]) -> Records:
        places = np.fromiter(map(self._places.get, digests), np.intp)
        return np.frombuffer(self._rows, self._entry).take(places)

    def _drop_before(self, horizon: int) -> list[Change]:
        overdue = {generation for generation in self._generations if generation < horizon}
        if not overdue:
            return []
        oldest, end = self._table.scan(seen_blocks.BLOCKS, _DROPPED_AT_ONCE), seen_blocks.block_key(horizon)
        keys = [key for key, _ in oldest if key < end]
        if len(keys) < _DROPPED_AT_ONCE:
            self._generations -= overdue
        return [(key, None) for key in keys]


def _digests(seen: Records) -> list[int]:
    """Of their keys, which are hashes already."""
    digests: list[int] = (seen["id"] + seen["peer"]).tolist()
    return digests
