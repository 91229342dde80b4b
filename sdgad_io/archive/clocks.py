"""The stream's time, for a reader that takes one partition after another.

The sequencer merges a backlog, and so finds none of it behind. Here each partition has a clock of
its own during a catch-up, which starts from the stream's as of the last complete one.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from sdgad_io.archive.index import Index
from sdgad_io.kafka.records import Partition
from sdgad_io.site.stream_time import RECENT, StreamTime
from sdgad_io.values.columns import Fault


class Clocks:
    """`tails` must be committed with the offsets that they reach."""

    def __init__(self, index: Index) -> None:
        self.tails = dict(index.tails)
        self._recent = index.recent
        self._mapping = index.mapping

    def advance(
        self, partition: Partition, times: NDArray[np.int64], warming: NDArray[np.bool_]
    ) -> dict[int, Fault]:
        """Takes a partition's next events. Returns the faults of those too far behind, by row."""
        tail, clock = self.tails.get(str(partition), ()), StreamTime()
        clock.advance(np.sort(np.array(_last(self._recent, tail), np.int64)))
        behind = clock.advance(times)
        self.tails[str(partition)] = _last(tail, times[~behind][-RECENT:].tolist())
        rows = np.flatnonzero(behind & ~warming)
        return dict(zip(rows.tolist(), clock.faults(times[rows], self._mapping), strict=True))

    def merged(self) -> tuple[int, ...]:
        """The stream's latest times, once every partition has been read."""
        return _last(self._recent, sorted(chain(*self.tails.values())))


def _last(earlier: Sequence[int], later: Sequence[int]) -> tuple[int, ...]:
    return (*earlier, *later)[-RECENT:]
