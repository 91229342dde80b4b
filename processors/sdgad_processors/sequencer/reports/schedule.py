"""Which reports go with the events that are released."""

from collections.abc import Mapping
from math import inf

import numpy as np

from sdgad_core.arrays import Ints, Mask
from sdgad_core.events.batch import join
from sdgad_core.events.layout import Layout, Records, nodes_of
from sdgad_core.events.operations import ERASES, IS_REMEMBERED
from sdgad_io.kafka.records import Partition
from sdgad_processors.sequencer.reports.exclusions import Exclusions, without
from sdgad_processors.sequencer.reports.horizon import EARLIEST, LATEST, LONGEST_STEP, Horizon
from sdgad_processors.sequencer.reports.queue import BACKFILL, ReportQueue
from sdgad_processors.wire.payload import Payload

MOST_BETWEEN = 30_000  # reports that an event waits for, of those due since the one before


class ReportSchedule:
    """A round is `begin`, then `overtake` and `ceiling` if any events are cleared, then `take`."""

    def __init__(
        self, layout: Layout, queues: Mapping[Partition, ReportQueue], horizon: Horizon, begun: bool
    ) -> None:
        """A site that has `begun`, and has no horizon, was upgraded: its events had come far."""
        self.queues, self.horizon, self._begun = queues, horizon, begun
        self._none = np.empty(0, layout.report)
        self._late: list[Records] = []
        self._most = 0
        self._held_at: int | None = None
        self.applied = self.late = 0  # until the stage has counted them

    @property
    def read_at(self) -> float:
        return min((queue.read_at for queue in self.queues.values()), default=inf)

    @property
    def waiting(self) -> int:
        return sum(queue.waiting for queue in self.queues.values())

    @property
    def busy(self) -> bool:
        """Another round would get further, even if nothing were fetched."""
        return self._held_at is not None or any(q.has_late for q in self.queues.values())

    @property
    def has_work(self) -> bool:
        """This round sends reports, even if it releases no event."""
        return self._held_at is not None or any(map(len, self._late))

    def begin(self, most_due: int, most_late: int) -> None:
        self._most, self._held_at = most_due, None
        self._late = [queue.take_late(most_late) for queue in self.queues.values()]

    def overtake(self, times: Ints) -> None:
        """Makes a backfill of reports that are too many for the first of these events to await."""
        if not len(times):
            return
        first = min(int(times.min()), self._reach(times))
        steps = np.sort(np.minimum([*self.horizon.latest, first], first))
        upgraded = self._begun and self.horizon.time == EARLIEST
        for queue in self.queues.values():
            queue.overtake(steps, BACKFILL if upgraded else MOST_BETWEEN)

    def ceiling(self, times: Ints) -> int:
        """Of events at these times, later ones need more reports before them than a round sends."""
        time = self._reach(times)
        ceiling = min(queue.ceiling(time, self._most) for queue in self.queues.values())
        self._held_at = ceiling if ceiling < time else None
        return ceiling if ceiling < time else LATEST

    def take(self, payload: Payload, restamped: Mask) -> Records:
        """For these events, which are in time order."""
        events, queues = payload.events, self.queues.values()
        remembered = np.flatnonzero(IS_REMEMBERED[payload.operations])
        times = events["time"][remembered]
        self.horizon = self.horizon.after(times, restamped[remembered])
        if self._held_at is None:
            due = [queue.take_due(self.horizon.time, None) for queue in queues]
        else:
            self.horizon = self.horizon._replace(time=max(self.horizon.time, self._held_at))
            due = [queue.take_due(self._held_at + 1, self._most) for queue in queues]
        parts, self._late, late = [*self._late, *due], [], sum(map(len, self._late))
        self.applied, self.late = self.applied + sum(map(len, parts)), self.late + late
        parts += [queue.copy_due(self.horizon.time) for queue in queues]
        if len(ahead := remembered[times > self.horizon.time]):
            parts += [queue.take_ahead(events.take(ahead)) for queue in queues]
        reports = join([self._none, *parts]) if any(map(len, parts)) else self._none
        if (erasing := ERASES[payload.operations]).any():
            reports = _heeding(reports, events[erasing])
            for queue in queues:
                queue.forget(events[erasing])
        return reports

    def _reach(self, times: Ints) -> int:
        """The time before which reports must leave with events at these times."""
        time = self.horizon.after(times := np.sort(times)).time
        # An event beyond the horizon finds its reports only in memory, so a leap past them counts.
        if (known := min(queue.in_memory_until for queue in self.queues.values())) < LATEST:
            leap = self.horizon.after(times, step=LONGEST_STEP).time
            time = leap if leap > known else time
        return time


def _heeding(reports: Records, requests: Records) -> Records:
    """A report that is due before a request to forget is erased by it. Others must not follow."""
    times, offsets = requests["time"][:, None], np.zeros(len(reports), np.int64)
    about = Exclusions.of(nodes_of(requests), LATEST, times + 1, LATEST).cover(reports, offsets)
    erased = Exclusions.of(nodes_of(requests), LATEST, LATEST, times).cover(reports, offsets)
    return without(reports, about & ~erased)
