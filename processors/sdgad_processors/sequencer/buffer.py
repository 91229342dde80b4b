"""One input partition's records, between their fetch and their release."""

from collections import deque
from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.layout import SECOND, Records
from sdgad_io.kafka.records import Partition
from sdgad_io.serializers.event_decoder import Reject
from sdgad_io.site.stream_time import FURTHEST_BEHIND
from sdgad_processors.runtime.positions import InputPosition
from sdgad_processors.runtime.stage import Slice
from sdgad_processors.sequencer.decoding import DETAILS, Arrivals
from sdgad_processors.sequencer.reorder_window import LONGEST, ReorderWindow

AT_ONCE = np.iinfo(np.int64).min // 2  # a turn before any time

_BYTES_PER_RECORD = 1024  # a buffer of large records is full sooner
_LOOKAHEAD, _LONGEST_RUN = 8, 128  # records
_NOTHING = np.empty(0, DETAILS)


class Order(NamedTuple):
    turns: NDArray[np.int64]  # [N]: the event time at which each record is due to leave
    frontier: int  # records yet to be fetched should have no turn before this


class Buffer:
    def __init__(
        self,
        position: InputPosition,
        capacity: int,
        window: ReorderWindow,
        has_spare: Callable[[], bool],
    ) -> None:
        self._position = position
        self._capacity = capacity
        self._window = window
        self._has_spare = has_spare
        self._live = False
        self._passed = position.passed
        # Held at the last commit, and not yet fetched again.
        self._owed = position.passed - np.array(position.held, np.int64)
        self._arrivals: Arrivals | None = None
        self._rejects: deque[Reject] = deque()
        self._found_empty = -inf, -inf  # when that fetch was last sent, and answered
        self.fetched = position.oldest

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def _waiting(self) -> Records:
        return self._arrivals.details if self._arrivals else _NOTHING

    @property
    def arrived_at(self) -> NDArray[np.float64]:
        return self._waiting["arrived_at"]

    @property
    def clears_before(self) -> float:
        """Events that arrived earlier need not wait for this partition."""
        asked_at, answered_at = self._found_empty
        return min(asked_at, answered_at - self._window.span / SECOND)

    @property
    def has_rejects(self) -> bool:
        return bool(self._rejects)

    @property
    def load(self) -> int:
        """In records."""
        size = int(self._waiting["size"].sum()) + sum(len(r.value) for r in self._rejects)
        return max(len(self) + len(self._rejects), size // _BYTES_PER_RECORD)

    @property
    def full(self) -> bool:
        """Live events wait out the window, and for that may take the room that others leave."""
        return self.load >= self._capacity and not (self._live and self._has_spare())

    def unreleased(self, fetched: Slice) -> Slice:
        """After a recovery, the first slices repeat records that have already left."""
        if fetched.start >= self._passed:
            return fetched
        offsets = np.array(fetched.offsets, np.int64)
        new = np.flatnonzero((offsets >= self._passed) | np.isin(offsets, self._owed))
        values = [fetched.values[row] for row in new.tolist()]
        return fetched._replace(offsets=offsets[new].tolist(), values=values)

    def add(self, fetched: Slice, arrivals: Arrivals | None, rejects: list[Reject]) -> None:
        if arrivals:
            self._arrivals = Arrivals.concatenate([*filter(None, [self._arrivals]), arrivals])
        self._rejects.extend(rejects)
        if len(self._owed):
            self._owed = self._owed[self._owed >= fetched.end]
        self.fetched = fetched.end
        if fetched.caught_up:
            self._found_empty = fetched.asked_at, fetched.arrived_at
        self._live = fetched.arrived_at - self._found_empty[1] < LONGEST / SECOND

    def order(self) -> Order:
        if not len(self):
            return Order(np.empty(0, np.int64), AT_ONCE)
        turns, events = self._waiting["time"].copy(), ~self._waiting["apart"]
        turns[events] = _turns(turns[events])
        # The last few all say how far the partition has come, so that no fast clock can. After a
        # leap in time it takes more, since that may be the start of a run of them.
        last = turns[events][-_LONGEST_RUN:]
        needed = _LONGEST_RUN if (np.diff(last) > LONGEST).any() else _LOOKAHEAD
        frontier = (
            int(last[-needed:].min()) - self._window.reach if len(last) >= needed else AT_ONCE
        )
        if self.full:  # nothing more is fetched until something leaves
            frontier = max(frontier, int(np.partition(turns, len(turns) // 2)[len(turns) // 2]))
        return Order(turns, max(frontier, AT_ONCE))

    def take(self, chosen: NDArray[np.bool_]) -> Arrivals:
        arrivals = self._arrivals
        assert arrivals
        self._passed = max(self._passed, int(self._waiting["offset"][chosen][-1]) + 1)
        if chosen.all():
            self._arrivals = None
            return arrivals
        self._arrivals = arrivals[np.flatnonzero(~chosen)]
        return arrivals[np.flatnonzero(chosen)]

    def settle(self) -> tuple[InputPosition, list[Reject]]:
        """Moves the position as far as it can go. The rejects that it passes commit with it."""
        offsets = self._waiting["offset"]
        held = int(np.searchsorted(offsets, self._passed))
        self._passed = (
            int(offsets[held]) if held < len(offsets) else max(self._passed, self.fetched)
        )
        rejects = []
        while self._rejects and self._rejects[0].offset < self._passed:
            rejects.append(self._rejects.popleft())
        distances = self._passed - np.concatenate([offsets[:held], self._owed])
        topic, number = self._position.topic, self._position.partition
        return InputPosition.of(Partition(topic, number), self._passed, distances), rejects


def _turns(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """Their times. But one that is far behind keeps its place, to be judged by those before it."""
    if (times >= np.maximum.accumulate(times) - FURTHEST_BEHIND).all():
        return times
    # Where one is as far ahead of most of the next few, it is the stray, and they are not.
    earlier, followers = np.zeros((2, len(times)), np.int8)
    for distance in range(1, min(_LOOKAHEAD + 1, len(times))):
        earlier[:-distance] += times[distance:] < times[:-distance] - FURTHEST_BEHIND
        followers[:-distance] += 1
    stray = 2 * earlier > followers
    latest = np.maximum.accumulate(np.where(stray, AT_ONCE, times))
    return np.where(times < latest - FURTHEST_BEHIND, latest, times)
