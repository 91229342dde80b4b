"""One input partition's records, between their fetch and their release."""

from collections import deque
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from processors.cargo import Cargo
from processors.positions import InputPosition
from processors.sequencer.reading import Read
from processors.stage import Slice
from sdgad_core.batch import join
from sdgad_core.layout import SECOND, Records
from sdgad_io.kafka.decoding import Reject
from sdgad_io.rows import Kind

LOOKAHEAD = 8
AT_ONCE = np.iinfo(np.int64).min // 2  # a turn before any time

_BYTES_PER_RECORD = 1024  # a buffer of large records is full sooner
_WAITING = np.dtype(
    [("offset", "i8"), ("time", "i8"), ("size", "i8"), ("arrived_at", "f8"), ("request", "?")],
    align=True,
)


class Order(NamedTuple):
    turns: NDArray[np.int64]  # [N]: the event time at which each record is due to leave
    frontier: int  # records yet to be fetched should have no turn before this


class Buffer:
    def __init__(self, position: InputPosition, capacity: int, window: int) -> None:
        self._position = position
        self._capacity = capacity
        self._window = window
        self._passed = position.passed
        # Held at the last commit, and not yet fetched again.
        self._owed = position.passed - np.array(position.held, np.int64)
        self._cargo: Cargo | None = None
        self._waiting = np.empty(0, _WAITING)
        self._rejects: deque[Reject] = deque()
        self._caught_up = False
        self.fetched = position.oldest
        self.clears_before = -inf  # events that arrived earlier need not wait for this partition

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def arrivals(self) -> NDArray[np.float64]:
        return self._waiting["arrived_at"]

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

    def add(self, fetched: Slice, pieces: Sequence[Read]) -> None:
        if pieces:
            cargo = [piece.cargo for piece in pieces]
            self._cargo = Cargo.concatenate([self._cargo, *cargo] if self._cargo else cargo)
            self._waiting = join([self._waiting, *(_waiting(piece, fetched) for piece in pieces)])
            self._rejects.extend(reject for piece in pieces for reject in piece.rejects)
        if len(self._owed):
            self._owed = self._owed[self._owed >= fetched.end]
        self.fetched, self._caught_up = fetched.end, fetched.caught_up
        if fetched.caught_up:
            self.clears_before = min(fetched.asked_at, fetched.arrived_at - self._window / SECOND)

    def order(self) -> Order:
        """A record passes those that are later by at most the window, and otherwise queues."""
        if not len(self):
            return Order(np.empty(0, np.int64), AT_ONCE)
        # A request waits for its own time, and says nothing of where the partition's events are.
        turns, events = self._waiting["time"].copy(), ~self._waiting["request"]
        times = turns[events]
        stray = self._strays(times)
        latest = np.maximum.accumulate(np.where(stray, AT_ONCE, times))
        turns[events] = np.where(stray | (times < latest - self._window), latest, times)

        judged = len(times) - LOOKAHEAD
        frontier = int(latest[judged - 1]) - self._window if judged > 0 else AT_ONCE
        if self.full:  # nothing more is fetched until something leaves
            frontier = max(frontier, int(np.partition(turns, len(turns) // 2)[len(turns) // 2]))
        return Order(turns, max(frontier, AT_ONCE))

    def take(self, chosen: NDArray[np.bool_]) -> Cargo:
        cargo = self._cargo
        assert cargo is not None
        self._passed = max(self._passed, int(self._waiting["offset"][chosen][-1]) + 1)
        taken, self._cargo = cargo[np.flatnonzero(chosen)], cargo[np.flatnonzero(~chosen)]
        self._waiting = self._waiting.compress(~chosen)
        return taken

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
        return InputPosition(topic, number, self._passed, distances.tolist()), rejects

    def _strays(self, times: NDArray[np.int64]) -> NDArray[np.bool_]:
        """The records that are later, by more than the window, than most of the next few.

        Such a record has a wrong clock. If it waited for its time, it would block its partition.
        """
        if (times >= np.maximum.accumulate(times) - self._window).all():
            return np.zeros(len(times), bool)
        earlier, followers = np.zeros((2, len(times)), np.int8)
        for distance in range(1, min(LOOKAHEAD + 1, len(times))):
            earlier[:-distance] += times[distance:] < times[:-distance] - self._window
            followers[:-distance] += 1
        strays: NDArray[np.bool_] = 2 * earlier > (followers if self._caught_up else LOOKAHEAD)
        return strays


def _waiting(piece: Read, fetched: Slice) -> Records:
    waiting = np.empty(len(piece.offsets), _WAITING)
    waiting["offset"], waiting["size"] = piece.offsets, piece.sizes
    # A producer's fast clock must not make its records wait for the future.
    waiting["time"] = np.minimum(piece.cargo.events["time"], fetched.wall_clock)
    waiting["request"] = (piece.cargo.kinds == Kind.FORGET) | (piece.cargo.kinds == Kind.PROBE)
    waiting["arrived_at"] = fetched.arrived_at
    return waiting
