"""Labelled events in time order: what training and backtests read."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdgad_core.layout import Layout, Records


class Chunk(NamedTuple):
    events: Records  # [N] of Layout.event
    labels: NDArray[np.float32]  # [N], NaN where unknown
    rows: NDArray[np.int64]  # [N], each event's position in its file
    declined: NDArray[np.float32]  # [N]: 1 if stopped, 0 if let through, NaN where nothing says


class EventSource(Protocol):
    @property
    def layout(self) -> Layout: ...

    def __len__(self) -> int: ...

    def chunks(self, size: int) -> Iterator[Chunk]:
        """All events by time, then id hash, `size` at a time. Each call starts afresh."""
        ...


class ArraySource:
    """Events that are already in memory, in any order."""

    def __init__(
        self, layout: Layout, events: Records, labels: ArrayLike, declined: ArrayLike = np.nan
    ) -> None:
        self.layout = layout
        self._events = events
        self._labels = np.asarray(labels, np.float32)
        self._declined = np.broadcast_to(np.asarray(declined, np.float32), len(events))
        self._order = np.lexsort((events["id"], events["time"]))

    def __len__(self) -> int:
        return len(self._events)

    def chunks(self, size: int) -> Iterator[Chunk]:
        for start in range(0, len(self), size):
            rows = self._order[start : start + size]
            yield Chunk(self._events.take(rows), self._labels[rows], rows, self._declined[rows])
