"""A state partition's seen ids, by which its busy accounts tell repeats.

There is about one for each event at a busy account, and a changelog record for each would cost as
much as the rest of the event. So a checkpoint writes them in blocks. The *recent* blocks are found
through an index in memory. When that is full, the oldest are *spilled*: the table then has a key
for each of their ids, which is slower and has no limit.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from math import inf

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.batch import join
from sdgad_core.events.layout import HOUR, Records, widened
from sdgad_core.state.block_index import BYTES_PER_ID, BlockIndex
from sdgad_processors.neighborhoods import seen_blocks
from sdgad_processors.neighborhoods.seen_blocks import (
    RECENT,
    SPILLED,
    block_key,
    number_of,
    time_of,
)
from sdgad_processors.neighborhoods.table import Change, StateTable

_BLOCK_BYTES = 16_384  # finding a recent id reads its whole block
_MOST_RECENT = 8192  # blocks, of which a quiet site makes many small ones
_AT_ONCE = 100  # blocks


class SeenIds:
    """Make it once the table is restored. The ids' `lifetime` may change from call to call."""

    def __init__(self, table: StateTable, entry: np.dtype[np.void]) -> None:
        self._table = table
        self.hold(entry)
        # The index numbers the recent blocks in order, and then those that the uncommitted will be.
        self._index = BlockIndex()
        self._recent = deque[tuple[bytes, int]]()  # each block's key, and how many ids it has
        self._recent_ids = 0
        self._uncommitted = bytearray()
        self._spilled: set[int] = set()  # generations

        start = SPILLED
        while (found := table.scan(start, 1)) and found[0][0].startswith(SPILLED):
            self._spilled.add(generation := time_of(found[0][0]))
            start = block_key(SPILLED, generation + 1)
        keys, start = list[bytes](), RECENT
        while found := table.scan(start, _AT_ONCE):
            keys += [key for key, _ in found]
            start = keys[-1] + b"\0"
        for key in sorted(keys, key=number_of):
            self._index.add(_digests(seen := self._read(key)), len(self._recent))
            self._keep(key, len(seen))
        self._index.holding(np.empty(0, np.int64))  # loads the compiled loops now
        self.add(np.empty(0, entry))

    def hold(self, entry: np.dtype[np.void]) -> None:
        """From now on, ids are of this type. None may be uncommitted."""
        self._entry = entry
        self._block_size = _BLOCK_BYTES // entry.itemsize

    def add(self, seen: Records) -> None:
        rows = len(self._uncommitted) // seen.itemsize + np.arange(len(seen))
        first = self._index.first + len(self._recent)
        self._index.add(_digests(seen), first + rows // self._block_size)
        self._uncommitted += seen.tobytes()

    def recall(self, wanted: Records, lifetime: int) -> Records:
        """Those with the keys of these. Where a key was written again, the older comes first."""
        found, asked = [wanted[:0]], _digests(wanted)
        for generation in sorted(self._spilled):
            within = wanted.compress(wanted["time"] - lifetime < generation)
            found += self._look_up(within, generation)
        if numbers := self._index.holding(asked):
            seen = join([self._block(number - self._index.first) for number in numbers])
            asked.sort()
            digests = _digests(seen)
            found.append(
                seen.compress(asked.take(asked.searchsorted(digests), mode="clip") == digests)
            )
        return join(found) if found[1:] else found[0]

    def follow(self, changes: Iterable[Change]) -> None:
        """For a copy of the table, once it has these of its owner's."""
        for key, block in changes:
            if key.startswith(SPILLED) and block:
                self._spilled.add(time_of(key))
            elif key.startswith(RECENT) and block:
                self._index.add(
                    _digests(seen := seen_blocks.unpack(block)),
                    self._index.first + len(self._recent),
                )
                self._keep(key, len(seen))
            elif key.startswith(RECENT):
                while self._recent and number_of(self._recent[0][0]) <= number_of(key):
                    self._drop_oldest()

    def take_changes(self, number: int, now: int | None, lifetime: int, room: int) -> list[Change]:
        """For a checkpoint. New blocks are numbered from `number`, which no other has had.

        `room` is for the index, in bytes.
        """
        # An eighth more than their lifetime allows for late repeats.
        horizon = -inf if now is None else now - lifetime - lifetime // 8
        uncommitted, self._uncommitted = np.frombuffer(self._uncommitted, self._entry), bytearray()
        # Faster than they come, yet not all at once when the room has shrunk.
        most = len(uncommitted) // self._block_size + _AT_ONCE
        changes = self._drop_spilled(horizon)
        changes += self._retire_recent(most, horizon, lifetime, room)
        for start in range(0, len(uncommitted), self._block_size):
            seen = uncommitted[start : start + self._block_size]
            key = block_key(RECENT, int(seen["time"].max()), number + len(changes))
            changes.append((key, seen_blocks.pack(seen)))
            self._keep(key, len(seen))
        return changes

    def _keep(self, key: bytes, size: int) -> None:
        self._recent.append((key, size))
        self._recent_ids += size

    def _retire_recent(
        self, most: int, horizon: float, lifetime: int, room: int
    ) -> Iterator[Change]:
        for _ in range(min(most, len(self._recent))):
            key, _ = self._recent[0]
            if time_of(key) >= horizon:
                if self._recent_ids * BYTES_PER_ID <= room and len(self._recent) <= _MOST_RECENT:
                    return
                yield from self._spill(key, max(lifetime, HOUR))
            yield key, None
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        self._recent_ids -= self._recent.popleft()[1]
        self._index.first += 1

    def _spill(self, key: bytes, span: int) -> Iterator[Change]:
        seen = self._read(key)
        generations = (seen["time"] // span + 1) * span
        for generation in set(generations.tolist()):
            self._spilled.add(generation)
            block = seen_blocks.pack(seen.compress(generations == generation))
            yield block_key(SPILLED, generation, number_of(key)), block

    def _drop_spilled(self, horizon: float) -> list[Change]:
        if not (overdue := {generation for generation in self._spilled if generation < horizon}):
            return []
        end = block_key(SPILLED, max(overdue) + 1)
        keys = [key for key, _ in self._table.scan(SPILLED, _AT_ONCE) if key < end]
        if len(keys) < _AT_ONCE:
            self._spilled -= overdue
        return [(key, None) for key in keys]

    def _block(self, place: int) -> Records:
        if place < len(self._recent):
            return widened(self._read(self._recent[place][0]), self._entry)
        size = self._block_size * self._entry.itemsize
        start = (place - len(self._recent)) * size
        return np.frombuffer(self._uncommitted[start : start + size], self._entry)

    def _read(self, key: bytes) -> Records:
        (block,) = self._table.get([key])
        return seen_blocks.unpack(block or b"")

    def _look_up(self, wanted: Records, generation: int) -> list[Records]:
        keys = seen_blocks.id_keys(generation, wanted)
        values = self._table.get(keys)
        pairs = zip(keys, values, strict=True) if any(values) else ()
        return seen_blocks.from_table(((key, value) for key, value in pairs if value), self._entry)


def _digests(seen: Records) -> NDArray[np.int64]:
    """Of their keys, which are hashes already."""
    digests: NDArray[np.int64] = seen["id"] + seen["peer"]
    return digests
