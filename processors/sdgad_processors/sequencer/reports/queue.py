"""One partition of reports.

A report has left exactly if its offset is below `passed` and its turn is before the one reached.
So the position lists none, and the topic itself stores those that wait. To keep that true, a
report whose turn has gone by is passed only by the commit that sends it.
"""

from collections import deque
from collections.abc import Sequence
from math import inf

import numpy as np
import structlog

from sdgad_core.arrays import Ints
from sdgad_core.events.batch import join
from sdgad_core.events.layout import Layout, Records, nodes_of
from sdgad_io.kafka.records import Partition
from sdgad_io.serializers.rejects import Reject
from sdgad_io.serializers.reports import ReportDecoder
from sdgad_processors.runtime.positions import ReportsPosition
from sdgad_processors.runtime.stage import Slice, StageClient
from sdgad_processors.sequencer.reports.exclusions import Exclusions, without
from sdgad_processors.sequencer.reports.horizon import LATEST
from sdgad_processors.sequencer.reports.waiting import ReadReports, Turn, WaitingReports
from sdgad_schemas.errors import UserError

MOST_EXCLUSIONS = 10_000  # in a position

_READ_AHEAD = 16_384  # records, from the first late report on
_DECODED_AT_ONCE = 1024

log = structlog.get_logger()


class ReportQueue:
    def __init__(
        self,
        position: ReportsPosition,
        layout: Layout,
        decoder: ReportDecoder,
        client: StageClient,
        skip_lost: bool,
    ) -> None:
        self.partition = Partition(position.topic, position.partition)
        self._layout, self._decoder, self._client = layout, decoder, client
        self._skip_lost = skip_lost
        self.fetched = max(position.passed, position.forgone)
        self.lost = self.fetched - position.passed  # until the stage has counted them
        self._reached = Turn(*position.reached)
        self._waiting = waiting = WaitingReports(layout)
        if position.waiting:
            waiting.beyond, waiting.left_out = self._reached, position.waiting
            waiting.left_out_from = max(position.oldest, position.forgone)
        self._unpassed = ReadReports.none(layout)
        self._rejects: deque[Reject] = deque()
        self._exclusions, self._packed = Exclusions.unpack(position.excluded), position.excluded
        self._unweeded = bool(position.excluded)
        self._read_at, self._backfilling = -inf, False

    @property
    def full(self) -> bool:
        return self._unpassed.size + len(self._rejects) >= _READ_AHEAD

    @property
    def read_at(self) -> float:
        """Events that had arrived by then need not wait for this partition.

        None waits for a backfill, although the reports behind it may thereby come late.
        """
        return inf if self._backfilling or (self.full and self.has_late) else self._read_at

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def in_memory_until(self) -> int:
        return self._waiting.beyond.due

    @property
    def has_late(self) -> bool:
        return self._unpassed.size > 0

    @property
    def has_rejects(self) -> bool:
        return bool(self._rejects) and self._rejects[0].offset < self._passed

    @property
    def needs_refill(self) -> bool:
        return bool(self._waiting.left_out) and not self._waiting.held

    @property
    def _passed(self) -> int:
        return int(self._unpassed.offsets[0]) if self.has_late else self.fetched

    def add(self, fetched: Slice) -> Ints:
        """Returns the offsets of its reports. Nothing changes where the schema is unavailable."""
        late = 0
        offsets = np.array(fetched.offsets, np.int64)
        if len(offsets):
            read, rejects = self._decode(fetched.offsets, fetched.values, fetched.sent(offsets))
            self._unpassed = ReadReports.concatenate([self._unpassed, read])
            self._rejects += rejects
            late, offsets = int(read.before(self._reached).sum()), read.offsets
            self.take_late(0)
        self.fetched = fetched.end
        self._backfilling = 2 * late > len(fetched.offsets) and not fetched.caught_up
        if fetched.caught_up:
            self._read_at = fetched.asked_at
        return offsets

    def refill(self) -> None:
        """Reads those that wait again: after a takeover, and when memory has run out of them."""
        first, passed = self._waiting.left_out_from, self._passed
        start, waiting = self._client.start(self.partition), WaitingReports(self._layout)
        if (start > first or self._client.end(self.partition) < passed) and not self._skip_lost:
            raise UserError(
                f"Offset {first} of {self.partition} has a report that waits for its time, and "
                "the topic no longer holds it. To go on without, start the sequencer once with "
                "--skip-lost-input."
            )
        for records in self._client.read(self.partition, max(start, first)):
            offsets, _, values, sent = zip(*records, strict=True)
            read, _ = self._decode(offsets, values, np.array(sent))
            waiting.add(read.at((read.offsets < passed) & ~read.before(self._reached)))
            if offsets[-1] + 1 >= passed:
                break
        if lost := max(len(self._waiting) - len(waiting), 0):
            log.warning("skipping lost reports", partition=str(self.partition), reports=lost)
        self._waiting, self.lost = waiting, self.lost + lost

    def take_late(self, most: int) -> Records:
        """The next few that came after their time. Those among them that did not, wait."""
        if not self.has_late:
            return self._unpassed.reports
        late = self._unpassed.before(self._reached)
        stop = int(np.cumsum(late).searchsorted(most, "right"))
        read, self._unpassed = self._unpassed.at(slice(stop)), self._unpassed.at(slice(stop, None))
        self._waiting.add(read.at(~late[:stop]))
        return self._for_remaining_nodes(read.at(late[:stop]))

    def ceiling(self, time: int, most: int) -> int:
        """The latest time, up to this one, before which at most so many are due, all in memory."""
        if self._waiting.held > most and (due := self._waiting.due_before(time)).size > most:
            return int(due.due[most])
        return min(time, self.in_memory_until)

    def take_due(self, time: int, most: int | None) -> Records:
        taken, reached = self._waiting.take(time, most)
        self._reached = max(self._reached, reached)
        return self._for_remaining_nodes(taken)

    def take_ahead(self, events: Records) -> Records:
        """What events beyond the horizon must see. For all other nodes, those reports wait on."""
        times = np.minimum(events["time"], self.in_memory_until)
        if not (due := self._waiting.due_before(int(times.max()))).size:
            return due.reports
        theirs = Exclusions.of(nodes_of(events), self._passed, LATEST, times[:, None])
        wanted = theirs.cover(due.reports, due.offsets)
        rows = np.flatnonzero(wanted.any(axis=1))
        reports = without(self._for_remaining_nodes(due.at(rows)), ~wanted[rows])
        if len(reports):
            self._exclude(theirs)
        return reports

    def forget(self, requests: Records) -> None:
        """It covers what is written and unread too, and spares reports of later events."""
        end, times = self._client.end(self.partition), requests["time"][:, None] + 1
        self._exclude(Exclusions.of(nodes_of(requests), end, times, LATEST))

    def settle(self) -> tuple[ReportsPosition, list[Reject]]:
        """The rejects that the position passes commit with it."""
        rejects = []
        while self.has_rejects:
            rejects.append(self._rejects.popleft())
        oldest = min(self._waiting.oldest, self._passed)
        if len(self._exclusions):
            self._weed(oldest)
        # With too many to store, a takeover rather loses reports than brings an account back.
        too_many = len(self._exclusions) > MOST_EXCLUSIONS
        position = ReportsPosition(
            *self.partition,
            passed=self._passed,
            reached=self._reached,
            waiting=len(self._waiting),
            first_waiting=oldest,
            excluded=b"" if too_many else self._packed,
            forgone=int(self._exclusions.rows["offset"].max()) if too_many else 0,
        )
        return position, rejects

    def _decode(
        self, offsets: Sequence[int], values: Sequence[bytes | None], sent: Ints
    ) -> tuple[ReadReports, list[Reject]]:
        cuts = (slice(at, at + _DECODED_AT_ONCE) for at in range(0, len(sent), _DECODED_AT_ONCE))
        parts = [self._decoder.decode(self.partition, offsets[c], values[c], sent[c]) for c in cuts]
        reports = join([part.named.reports for part in parts])
        read = ReadReports.of(reports, np.concatenate([part.offsets for part in parts]))
        return read, [reject for part in parts for reject in part.rejects]

    def _for_remaining_nodes(self, read: ReadReports) -> Records:
        if not (read.size and len(self._exclusions)):
            return read.reports
        return without(read.reports, self._exclusions.cover(read.reports, read.offsets))

    def _exclude(self, more: Exclusions) -> None:
        self._exclusions += more
        self._packed, self._unweeded = b"", True

    def _weed(self, oldest: int) -> None:
        """Drops the exclusions that can cover no report any more."""
        rows = self._exclusions.rows
        needed = (rows["offset"] > oldest) & (rows["due"] > self._reached.due)
        if self._unweeded and not self._waiting.left_out and rows["offset"].max() <= self._passed:
            waiting, self._unweeded = self._waiting.due_before(LATEST), False
            needed &= self._exclusions.needed_by(waiting.reports, waiting.offsets)
        if not needed.all():
            self._exclusions, self._packed = Exclusions(rows[needed]), b""
        self._packed = self._packed or self._exclusions.pack()
