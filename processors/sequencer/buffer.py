"""One input partition's records, between their fetch and their release."""

from collections import deque
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from processors.positions import InputPosition
from processors.sequencer.reading import DETAILS, Arrivals
from processors.sequencer.window import LONGEST, ReorderWindow
from processors.stage import Slice
from sdgad_core.layout import SECOND, Records
from sdgad_io.kafka.decoding import Reject
from sdgad_io.kafka.records import Partition
from sdgad_io.kafka.stream_time import FURTHEST_BEHIND

LOOKAHEAD = 8
AT_ONCE = np.iinfo(np.int64).min // 2  # a turn before any time

_BYTES_PER_RECORD = 1024  # a buffer of large records is full sooner
# A run of wrong clocks is told by the median of the next block of records, if it has enough.
_BLOCK, _ENOUGH = 128, 16
_NOTHING = np.empty(0, DETAILS)


class Order(NamedTuple):
    turns: NDArray[np.int64]  # [N]: the event time at which each record is due to leave
    frontier: int  # records yet to be fetched should have no turn before this


class Buffer:
    def __init__(self, position: InputPosition, capacity: int, window: ReorderWindow) -> None:
        self._position = position
        self._capacity = capacity
        self._window = window
        self._passed = position.passed
        # Held at the last commit, and not yet fetched again.
        self._owed = position.passed - np.array(position.held, np.int64)
        self._arrivals: Arrivals | None = None
        self._rejects: deque[Reject] = deque()
        self._caught_up = False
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
    def full(self) -> bool:
        size = int(self._waiting["size"].sum()) + sum(len(r.value) for r in self._rejects)
        return max(len(self) + len(self._rejects), size // _BYTES_PER_RECORD) >= self._capacity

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
            self._set_wrong_clocks_apart()
        self._rejects.extend(rejects)
        if len(self._owed):
            self._owed = self._owed[self._owed >= fetched.end]
        self.fetched, self._caught_up = fetched.end, fetched.caught_up
        if fetched.caught_up:
            self._found_empty = fetched.asked_at, fetched.arrived_at

    def order(self) -> Order:
        """A record passes those that are later by at most the window, and otherwise queues."""
        if not len(self):
            return Order(np.empty(0, np.int64), AT_ONCE)
        turns, events = self._waiting["time"].copy(), ~self._waiting["apart"]
        times, window = turns[events], self._window.span
        stray = self._strays(times)
        latest = np.maximum.accumulate(np.where(stray, AT_ONCE, times))
        turns[events] = np.where(stray | (times < latest - window), latest, times)

        # Until more has been read, a leap in time may be the start of a run of wrong clocks.
        leaps = not self._caught_up and (np.diff(times[-2 * _BLOCK :]) > LONGEST).any()
        judged = len(times) - (2 * _BLOCK if leaps else LOOKAHEAD)
        frontier = int(latest[judged - 1]) - window if judged > 0 else AT_ONCE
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

    def _set_wrong_clocks_apart(self) -> None:
        """Records far later than most that follow, which would otherwise queue behind them."""
        rows = np.flatnonzero(~self._waiting["apart"])
        times = self._waiting["time"][rows]
        if (times >= np.maximum.accumulate(times) - LONGEST).all():
            return
        for start in range(_BLOCK, len(times) - _ENOUGH + 1, _BLOCK):
            following = np.sort(times[start : start + _BLOCK])
            lead = times[start - _BLOCK : start] - following[len(following) // 2]
            # With a longer lead, it is those that follow which are wrong, and will be refused.
            wrong = (lead > LONGEST) & (lead <= FURTHEST_BEHIND)
            self._waiting["apart"][rows[start - _BLOCK : start][wrong]] = True

    def _strays(self, times: NDArray[np.int64]) -> NDArray[np.bool_]:
        """The records that are later, by more than the window, than most of the next few.

        Too few may follow to tell who is wrong. It leaves at once, so as to block none of them.
        """
        window = self._window.span
        if (times >= np.maximum.accumulate(times) - window).all():
            return np.zeros(len(times), bool)
        earlier, followers = np.zeros((2, len(times)), np.int8)
        for distance in range(1, min(LOOKAHEAD + 1, len(times))):
            earlier[:-distance] += times[distance:] < times[:-distance] - window
            followers[:-distance] += 1
        strays: NDArray[np.bool_] = 2 * earlier > (followers if self._caught_up else LOOKAHEAD)
        return strays
