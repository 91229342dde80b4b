"""The batch: events with their nodes' contexts. It is all that a model ever sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.layout import DST, KNOWN_REPORTS, SRC, Layout, Records

_GOLDEN = np.uint64(0x9E3779B97F4A7C15).astype(np.int64)


def pairs(src: NDArray[np.int64], dst: NDArray[np.int64]) -> NDArray[np.int64]:
    """One hash for a payer and a payee, which differs when they trade places."""
    return src * _GOLDEN + dst


@dataclass(frozen=True)
class Batch:
    events: Records  # [N] of Layout.event
    contexts: Records  # [N, len(Layout.roles)] of Layout.context
    entries: Records  # [E] of Layout.entry, which the contexts point into

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Batch":
        """Some of the events, with only the entries that they need."""
        rows = np.arange(len(self))[rows]  # indexing would copy records field by field
        contexts = self.contexts.take(rows, axis=0)
        needed = drop_unseen(contexts.reshape(-1))
        return Batch(self.events.take(rows), contexts, self.entries.take(needed))

    @property
    def late(self) -> NDArray[np.bool_]:
        """[N]: the event is older than a node's newest entry, or than a change to its reports."""
        late: NDArray[np.bool_] = reduce(np.logical_or, self.contexts["late"].T)
        return late

    @property
    def repeats(self) -> NDArray[np.uint8]:
        """[N] of Repeat. After an erasure only one endpoint may know, and its word is enough.

        An entity has no say: it knows an event's payer, and not its payee.
        """
        words = self.contexts["repeat"]
        repeats: NDArray[np.uint8] = np.maximum(words[:, SRC], words[:, DST])
        return repeats

    @property
    def windows(self) -> NDArray[np.float64]:
        """[N, len(Layout.windows)]; NaN where the event lacks the window's node."""
        values: NDArray[np.float64] = self.contexts["windows"].sum(axis=1)
        return values

    def without_reports(self) -> "Batch":
        """As it would be if no report had reached the nodes of these events."""
        contexts = join([self.contexts])
        contexts["reports"] = np.zeros((), KNOWN_REPORTS)
        return Batch(self.events, contexts, self.entries)

    @staticmethod
    def blank(layout: Layout, size: int) -> "Batch":
        """Events between new accounts."""
        contexts = np.zeros((size, len(layout.roles)), layout.context)
        return Batch(np.zeros(size, layout.event), contexts, np.zeros(0, layout.entry))

    @staticmethod
    def concatenate(batches: Sequence["Batch"]) -> "Batch":
        contexts = join([batch.contexts for batch in batches])
        starts = np.cumsum([0, *(len(batch.entries) for batch in batches[:-1])])
        contexts["stop"] += np.repeat(starts, [len(batch) for batch in batches])[:, None]
        events = join([batch.events for batch in batches])
        return Batch(events, contexts, join([batch.entries for batch in batches]))


def join(arrays: Sequence[Records]) -> Records:
    """`np.concatenate` for records of one type, as bytes: NumPy copies field by field."""
    dtype = arrays[0].dtype
    opaque = _opaque(dtype.itemsize)
    return np.concatenate([array.view(opaque) for array in arrays]).view(dtype)


def as_bytes(rows: NDArray[Any]) -> list[bytes]:
    """Each row of a contiguous array."""
    width = rows.itemsize * prod(rows.shape[1:])
    values: list[Any] = rows.view(_opaque(width)).ravel().tolist()
    return values


def drop_unseen(contexts: Records) -> NDArray[np.intp]:
    """The entries that some context sees. Re-points `contexts`, in place, at just those."""
    from sdgad_core.events.visibility import seen_entries  # most commands need no numba

    stop = contexts["stop"].astype(np.int64)
    seen = seen_entries(stop, stop - contexts["size"], stop.argsort())
    contexts["stop"] = stop
    return seen


@cache
def _opaque(width: int) -> np.dtype[np.void]:
    return np.dtype((np.void, width))
