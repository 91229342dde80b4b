"""Labelled events in time order: what training and backtests read."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdgad_core.events.layout import Layout, Records

CHUNK = 16_384


class EventChunk(NamedTuple):
    events: Records  # [N] of Layout.event
    labels: NDArray[np.float32]  # [N], NaN where unknown
    rows: NDArray[np.int64]  # [N], each event's position in its file
    declined: NDArray[np.float32]  # [N]: 1 if stopped, 0 if let through, NaN where nothing says

    def places(self, start: int, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        """Where these ascending positions of the source lie in it, if it begins at `start`."""
        low, high = np.searchsorted(positions, [start, start + len(self.events)])
        return positions[low:high] - start


class EventSource(Protocol):
    @property
    def layout(self) -> Layout: ...

    @property
    def reports(self) -> Records:
        """Of `Layout.report`, in the order in which they are due."""
        ...

    def __len__(self) -> int: ...

    def chunks(self, size: int) -> Iterator[EventChunk]:
        """All events by time, then id hash, `size` at a time. Each call starts afresh."""
        ...


def enumerate_chunks(
    source: EventSource, stop: int | None = None, size: int | None = None
) -> Iterator[tuple[int, EventChunk]]:
    """The chunks up to a position, or all, each with the position at which it starts."""
    start, stop = 0, len(source) if stop is None else stop
    for chunk in source.chunks(size or CHUNK):
        if start >= stop:
            return
        yield start, EventChunk._make(column[: stop - start] for column in chunk)
        start += len(chunk.events)


class ArraySource:
    """Events that are already in memory, in any order."""

    def __init__(
        self, layout: Layout, events: Records, labels: ArrayLike, declined: ArrayLike = np.nan
    ) -> None:
        self.layout, self.reports = layout, np.empty(0, layout.report)
        self._events = events
        self._labels = np.asarray(labels, np.float32)
        self._declined = np.broadcast_to(np.asarray(declined, np.float32), len(events))
        self._order = np.lexsort((events["id"], events["time"]))

    def __len__(self) -> int:
        return len(self._events)

    def chunks(self, size: int) -> Iterator[EventChunk]:
        for start in range(0, len(self), size):
            rows = self._order[start : start + size]
            yield EventChunk(
                self._events.take(rows), self._labels[rows], rows, self._declined[rows]
            )


class Outcomes(NamedTuple):
    """What became of each event: its label, and whether it was stopped."""

    labels: NDArray[np.float32]
    declined: NDArray[np.bool_]  # or may have been, so its lack of a label says nothing
    flagged: NDArray[np.bool_] | None = None  # by the models that were live
    weights: NDArray[np.float64] | None = None  # how many payments each stands for, if not one


def read_outcomes(source: EventSource, stop: int) -> Outcomes:
    """Of the first `stop` events."""
    found = Outcomes(np.empty(stop, np.float32), np.empty(stop, bool))
    for start, chunk in enumerate_chunks(source, stop):
        rows = slice(start, start + len(chunk.labels))
        found.labels[rows], found.declined[rows] = chunk.labels, chunk.declined == 1
    return found
