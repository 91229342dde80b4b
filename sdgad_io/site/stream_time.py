"""The stream's time, by which an event can be told to be far too old."""

from bisect import bisect_left, insort
from collections import deque

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.layout import DAY
from sdgad_io.values.columns import Fault
from sdgad_io.values.parsing import UNITS
from sdgad_schemas.settings.mapping import InputMapping

FURTHEST_BEHIND = 400 * DAY

RECENT = 255
_FEWEST = 5  # events, before they say anything


class StreamTime:
    """The median time of the latest events. No stray clock moves it, and nor does a refused one."""

    def __init__(self, now: int | None = None) -> None:
        self._recent = np.full(0 if now is None else RECENT, now or 0, np.int64)

    @property
    def now(self) -> int | None:
        if len(self._recent) < _FEWEST:
            return None
        return int(np.sort(self._recent)[(len(self._recent) - 1) // 2])

    def advance(self, times: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Takes events in the stream's order. Returns which are too far behind those before."""
        joined, behind = np.concatenate([self._recent, times]), np.zeros(len(times), bool)
        if (joined >= np.maximum.accumulate(joined) - FURTHEST_BEHIND).all():
            self._recent = joined[-RECENT:]
            return behind
        recent = deque[int](self._recent.tolist())
        ranked = sorted(recent)
        for row, time in enumerate(times.tolist()):
            if len(ranked) >= _FEWEST and time < ranked[(len(ranked) - 1) // 2] - FURTHEST_BEHIND:
                behind[row] = True
                continue
            recent.append(time)
            insort(ranked, time)
            if len(recent) > RECENT:
                del ranked[bisect_left(ranked, recent.popleft())]
        self._recent = np.array(recent, np.int64)
        return behind

    def faults(self, times: NDArray[np.int64], mapping: InputMapping) -> list[Fault]:
        """Of events that were too far behind."""
        now, unit = self.now or 0, mapping.time_unit
        causes = np.full(len(times), "a wrong clock, or history without `replay --warm`", object)
        for other, size in UNITS.items():
            fits = np.abs(times / UNITS[unit] * size - now) < min(FURTHEST_BEHIND, abs(now) / 2)
            causes[fits] = f"a producer that counts in {other}, where --time-unit is {unit}"
        problem = f"is over {FURTHEST_BEHIND // DAY} days behind the stream; the likely cause is"
        return [Fault("past_time", mapping.time, f"{problem} {cause}") for cause in causes]
