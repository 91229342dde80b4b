"""How far the events have come. Reports that are due earlier leave the sequencer."""

from itertools import pairwise
from typing import NamedTuple

from sdgad_core.arrays import Ints, Mask
from sdgad_core.events.layout import DAY, SECOND

EARLIEST, LATEST = -(2**62), 2**62

LONGEST_STEP = 30 * DAY
_SHORTEST_LEAP = 10 * SECOND
_GAPS_IN_A_STEP = 8  # the usual ones between events
_WITNESSES = 4  # events in a row, before a leap is believed


class Horizon(NamedTuple):
    """The newest event's time, unless that leapt so far ahead that its clock may be wrong.

    Doubt costs an event none of its reports, whereas a stray that is believed shows others theirs
    too early. So whatever is out of step with the traffic is a leap.
    """

    time: int = EARLIEST
    latest: tuple[int, ...] = ()  # the times of the last few events

    def after(self, times: Ints, restamped: Mask | None = None, step: int = 0) -> "Horizon":
        """`times` ascend. One that is `restamped` is known to be wrong, however short its leap."""
        if not len(times):
            return self
        latest = (*self.latest, *times[-_WITNESSES:].tolist())[-_WITNESSES:]
        reached, step = max(self.time, min(latest)), step or _step(latest)
        for time in (times if restamped is None else times[~restamped])[-_WITNESSES:].tolist():
            if reached < time <= reached + step:
                reached = time
        return Horizon(reached, latest)


def _step(latest: tuple[int, ...]) -> int:
    """By the median gap, which one stray among them does not widen."""
    if len(latest) < _WITNESSES:
        return LONGEST_STEP
    gaps = sorted(later - earlier for earlier, later in pairwise(sorted(latest)))
    return min(max(_GAPS_IN_A_STEP * gaps[len(gaps) // 2], _SHORTEST_LEAP), LONGEST_STEP)
