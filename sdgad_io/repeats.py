"""The repeats among a source's events, for the work that counts each payment once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdgad_core.batch import pairs
from sdgad_core.repeats import NONE, find_copies
from sdgad_io.source import Chunk, EventSource

_CHUNK = 65_536


class Repeats(NamedTuple):
    """In time order. A place counts a source's events in that order, and a row in its file's."""

    ids: NDArray[np.int64]
    places: NDArray[np.int64]
    labels: NDArray[np.float32]
    first_places: NDArray[np.int64]
    rows: NDArray[np.int64]
    previous_rows: NDArray[np.int64]


def find_repeats(source: EventSource, made_up: ArrayLike = ()) -> Repeats:
    """`made_up` are the rows whose ids are ours, and so repeat nothing.

    Only the ids are all in memory at once.
    """
    shared, start = _shared_ids(source), 0
    parts: list[tuple[NDArray[np.generic], ...]] = []
    for events, labels, rows in source.chunks(_CHUNK) if len(shared) else ():
        at = np.flatnonzero(
            shared.take(shared.searchsorted(events["id"]), mode="clip") == events["id"]
        )
        keys = events["id"][at], pairs(events["src"][at], events["dst"][at]), events["time"][at]
        parts.append((*keys, start + at, labels[at], rows[at]))
        start += len(events)
    if not parts:
        return Repeats._make(np.empty(0, np.int64) for _ in Repeats._fields)
    ids, ends, times, places, labels, rows = map(np.concatenate, zip(*parts, strict=True))
    first, previous = find_copies(
        ids, ends, times, source.layout.id_lifetime, np.isin(rows, made_up)
    )
    at = np.flatnonzero(first != NONE)
    return Repeats(ids[at], places[at], labels[at], places[first[at]], rows[at], rows[previous[at]])


class FirstCopies:
    """A source without its repeats. A payment has the label of its last copy that carries one."""

    def __init__(self, source: EventSource, made_up: ArrayLike = ()) -> None:
        self.layout = source.layout
        self._source = source
        repeats = find_repeats(source, made_up)
        self._dropped = repeats.places
        labelled = np.flatnonzero(~np.isnan(repeats.labels))[::-1]
        self._relabelled, latest = np.unique(repeats.first_places[labelled], return_index=True)
        self._labels = repeats.labels[labelled[latest]]

    @property
    def repeats(self) -> int:
        return len(self._dropped)

    def __len__(self) -> int:
        return len(self._source) - self.repeats

    def chunks(self, size: int) -> Iterator[Chunk]:
        if not self.repeats:
            yield from self._source.chunks(size)
            return
        waiting: list[Chunk] = []
        for chunk in self._thinned(size):
            joined = Chunk._make(map(np.concatenate, zip(*waiting, chunk, strict=True)))
            if len(joined.events) >= size:
                yield Chunk._make(column[:size] for column in joined)
                joined = Chunk._make(column[size:] for column in joined)
            waiting = [joined] if len(joined.events) else []
        yield from waiting

    def _thinned(self, size: int) -> Iterator[Chunk]:
        start = 0
        for chunk in self._source.chunks(size):
            ends = start, start + len(chunk.events)
            labels, relabelled = chunk.labels.copy(), slice(*self._relabelled.searchsorted(ends))
            labels[self._relabelled[relabelled] - start] = self._labels[relabelled]
            dropped = self._dropped[slice(*self._dropped.searchsorted(ends))] - start
            yield Chunk._make(
                np.delete(column, dropped) for column in chunk._replace(labels=labels)
            )
            start = ends[1]


def _shared_ids(source: EventSource) -> NDArray[np.int64]:
    """Those of more than one event, ascending."""
    ids = np.empty(len(source), np.int64)
    for start, chunk in zip(range(0, len(ids), _CHUNK), source.chunks(_CHUNK), strict=True):
        ids[start : start + _CHUNK] = chunk.events["id"]
    ids.sort()
    return np.unique(ids[1:][ids[1:] == ids[:-1]])
