"""Adds, finds and drops seen ids, wherever they are: uncommitted, recent or spilled."""

from collections.abc import Iterable
from itertools import count
from math import inf

import numpy as np

from processors.seen import blocks
from processors.seen.blocks import RECENT, SPILLED, block_key, generation_of, number_of
from processors.seen.recent import RecentBlocks, digests
from processors.table import Change, Table
from sdgad_core.batch import join
from sdgad_core.layout import HOUR, Records
from sdgad_core.neighborhoods.deduplication import KEY_BYTES

_BLOCK_BYTES = 16_384  # finding a recent id reads its whole block
_AT_ONCE = 500  # blocks


class SeenIds:
    """Make it once the table is restored. The ids' `lifetime` may change from call to call."""

    def __init__(self, table: Table, entry: np.dtype[np.void]) -> None:
        self._table = table
        self._entry = entry
        # Those since the last checkpoint, and by digest the place of each key's latest.
        self._rows, self._places = bytearray(), dict[int, int]()

        self._spilled: set[int] = set()  # generations
        start = SPILLED
        while (found := table.scan(start, 1)) and found[0][0].startswith(SPILLED):
            self._spilled.add(generation := generation_of(found[0][0]))
            start = block_key(SPILLED, generation + 1)

        keys, start = list[bytes](), RECENT
        while found := table.scan(start, _AT_ONCE):
            keys += [key for key, _ in found]
            start = keys[-1] + b"\0"
        self._recent = RecentBlocks()
        self._recent.add((key, self._read([key])) for key in sorted(keys, key=number_of))

    def add(self, seen: Records) -> None:
        self._places.update(zip(digests(seen).tolist(), count(len(self._rows) // seen.itemsize)))
        self._rows += seen.tobytes()

    def recall(self, wanted: Records, lifetime: int) -> Records:
        """Those with the keys of these. Where a key was written again, the older comes first."""
        found, asked = [wanted[:0]], digests(wanted)
        for generation in sorted(self._spilled):
            found.append(
                self._look_up(wanted.compress(wanted["time"] - lifetime < generation), generation)
            )
        if keys := self._recent.holding(asked):
            recent = self._read(sorted(keys, key=number_of))
            found.append(recent.compress(np.isin(digests(recent), asked)))
        if uncommitted := self._places.keys() & asked.tolist():
            found.append(self._uncommitted(uncommitted))
        return join(found)

    def take_changes(self, number: int, now: int | None, lifetime: int, room: int) -> list[Change]:
        """For a checkpoint. New blocks are numbered from `number`, which no other has had.

        `room` is for the index of the recent ones, in bytes.
        """
        # An eighth more than their lifetime allows for late repeats.
        horizon = -inf if now is None else now - lifetime - lifetime // 8
        changes = self._drop_spilled(horizon) + self._retire_recent(horizon, room)

        seen, span = self._uncommitted(self._places), max(lifetime, HOUR)
        generations, size = (seen["time"] // span + 1) * span, _BLOCK_BYTES // seen.itemsize
        new: list[tuple[bytes, Records]] = []
        for generation in np.unique(generations).tolist():
            some = seen.compress(generations == generation)
            for start in range(0, len(some), size):
                new.append((block_key(RECENT, generation, number + len(new)), some[start:][:size]))
        self._recent.add(new)
        self._rows, self._places = bytearray(), {}
        return changes + [(key, blocks.pack(some)) for key, some in new]

    def _retire_recent(self, horizon: float, room: int) -> list[Change]:
        changes: list[Change] = []
        while key := self._recent.oldest:
            if (generation := generation_of(key)) >= horizon:
                if not self._recent.exceeds(room):
                    break
                (block,) = self._table.get([key])
                changes.append((block_key(SPILLED, generation, number_of(key)), block))
                self._spilled.add(generation)
            changes.append((key, None))
            self._recent.remove_oldest()
        return changes

    def _drop_spilled(self, horizon: float) -> list[Change]:
        if not (overdue := {generation for generation in self._spilled if generation < horizon}):
            return []
        end = block_key(SPILLED, max(overdue) + 1)
        keys = [key for key, _ in self._table.scan(SPILLED, _AT_ONCE) if key < end]
        if len(keys) < _AT_ONCE:
            self._spilled -= overdue
        return [(key, None) for key in keys]

    def _uncommitted(self, some: Iterable[int]) -> Records:
        places = np.fromiter(map(self._places.get, some), np.intp)
        return np.frombuffer(self._rows, self._entry).take(places)

    def _read(self, keys: list[bytes]) -> Records:
        rows = [blocks.unpack(block or b"") for block in self._table.get(keys)]
        return np.concatenate(rows).ravel().view(self._entry)

    def _look_up(self, wanted: Records, generation: int) -> Records:
        keys = blocks.id_keys(generation, wanted.view(np.uint8).reshape(-1, wanted.itemsize))
        values = self._table.get(keys)
        pairs = zip(keys, values, strict=True) if any(values) else ()
        rows = [key[-KEY_BYTES:] + value for key, value in pairs if value]
        return np.frombuffer(b"".join(rows), self._entry)
