"""How far the events have come. Reports that are due earlier leave the sequencer."""

from typing import NamedTuple

from sdgad_core.arrays import Ints, Mask
from sdgad_core.events.layout import DAY

EARLIEST, LATEST = -(2**62), 2**62

_LEAP = 30 * DAY
_WITNESSES = 4  # events in a row, before a leap is believed


class Horizon(NamedTuple):
    """The newest event's time, unless that leapt so far ahead that its clock may be wrong."""

    time: int = EARLIEST
    latest: tuple[int, ...] = ()  # the times of the last few events

    def after(self, times: Ints, restamped: Mask | None = None) -> "Horizon":
        """`times` ascend. One that is `restamped` is known to be wrong, however short its leap."""
        if not len(times):
            return self
        latest = (*self.latest, *times[-_WITNESSES:].tolist())[-_WITNESSES:]
        reached = max(self.time, min(latest))
        for time in (times if restamped is None else times[~restamped])[-_WITNESSES:].tolist():
            if reached < time <= reached + _LEAP:
                reached = time
        return Horizon(reached, latest)
