"""The repeats among a source's events, for the work that counts each payment once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdgad_core.events.batch import pairs
from sdgad_core.events.repeats import NONE, find_copies
from sdgad_io.datasets.source import EventChunk, EventSource

_CHUNK = 65_536


class Repeats(NamedTuple):
    """In time order. A place counts a source's events in that order, and a row in its file's."""

    ids: NDArray[np.int64]
    places: NDArray[np.int64]
    labels: NDArray[np.float32]
    declined: NDArray[np.float32]
    first_places: NDArray[np.int64]
    rows: NDArray[np.int64]
    previous_rows: NDArray[np.int64]


def find_repeats(source: EventSource, made_up: ArrayLike = ()) -> Repeats:
    """`made_up` are the rows whose ids are ours, and so repeat nothing.

    Only the ids are all in memory at once.
    """
    shared, start = _shared_ids(source), 0
    parts: list[tuple[NDArray[np.generic], ...]] = []
    for events, labels, rows, declined in source.chunks(_CHUNK) if len(shared) else ():
        at = np.flatnonzero(
            shared.take(shared.searchsorted(events["id"]), mode="clip") == events["id"]
        )
        keys = events["id"][at], pairs(events["src"][at], events["dst"][at]), events["time"][at]
        parts.append((*keys, start + at, labels[at], declined[at], rows[at]))
        start += len(events)
    if not parts:
        return Repeats._make(np.empty(0, np.int64) for _ in Repeats._fields)
    ids, ends, times, places, labels, declined, rows = map(np.concatenate, zip(*parts, strict=True))
    first, previous = find_copies(
        ids, ends, times, source.layout.id_lifetime, np.isin(rows, made_up)
    )
    at = np.flatnonzero(first != NONE)
    own = (column[at] for column in (ids, places, labels, declined))
    return Repeats._make((*own, places[first[at]], rows[at], rows[previous[at]]))


class _LastWord:
    """Each payment's value in a column, from the last of its repeats that has one."""

    def __init__(self, first_places: NDArray[np.int64], values: NDArray[np.float32]) -> None:
        given = np.flatnonzero(~np.isnan(values))[::-1]
        self._places, latest = np.unique(first_places[given], return_index=True)
        self._values = values[given[latest]]

    def over(self, column: NDArray[np.float32], start: int) -> NDArray[np.float32]:
        column, within = column.copy(), self._places.searchsorted([start, start + len(column)])
        column[self._places[slice(*within)] - start] = self._values[slice(*within)]
        return column


class FirstCopies:
    """A source without its repeats. Each outcome of a payment is its last copy's that has one."""

    def __init__(self, source: EventSource, made_up: ArrayLike = ()) -> None:
        self.layout = source.layout
        self._source = source
        repeats = find_repeats(source, made_up)
        self._dropped = repeats.places
        self._labels = _LastWord(repeats.first_places, repeats.labels)
        self._declined = _LastWord(repeats.first_places, repeats.declined)

    @property
    def repeats(self) -> int:
        return len(self._dropped)

    def __len__(self) -> int:
        return len(self._source) - self.repeats

    def chunks(self, size: int) -> Iterator[EventChunk]:
        if not self.repeats:
            yield from self._source.chunks(size)
            return
        waiting: list[EventChunk] = []
        for chunk in self._thinned(size):
            joined = EventChunk._make(map(np.concatenate, zip(*waiting, chunk, strict=True)))
            if len(joined.events) >= size:
                yield EventChunk._make(column[:size] for column in joined)
                joined = EventChunk._make(column[size:] for column in joined)
            waiting = [joined] if len(joined.events) else []
        yield from waiting

    def _thinned(self, size: int) -> Iterator[EventChunk]:
        start = 0
        for chunk in self._source.chunks(size):
            ends = start, start + len(chunk.events)
            settled = chunk._replace(
                labels=self._labels.over(chunk.labels, start),
                declined=self._declined.over(chunk.declined, start),
            )
            dropped = self._dropped[slice(*self._dropped.searchsorted(ends))] - start
            yield EventChunk._make(np.delete(column, dropped) for column in settled)
            start = ends[1]


def _shared_ids(source: EventSource) -> NDArray[np.int64]:
    """Those of more than one event, ascending."""
    ids = np.empty(len(source), np.int64)
    for start, chunk in zip(range(0, len(ids), _CHUNK), source.chunks(_CHUNK), strict=True):
        ids[start : start + _CHUNK] = chunk.events["id"]
    ids.sort()
    return np.unique(ids[1:][ids[1:] == ids[:-1]])
