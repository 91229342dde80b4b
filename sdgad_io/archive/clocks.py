"""The stream's time, as a reader of the topics can tell it."""

from itertools import chain

import numpy as np
import pyarrow as pa

from sdgad_core.arrays import Ints
from sdgad_io.archive import tables
from sdgad_io.archive.decoding import DecodedRows, Kinds
from sdgad_io.archive.index import Index
from sdgad_io.archive.reader import ArchiveReader
from sdgad_io.kafka.records import WARMING_HEADER, Partition
from sdgad_io.serializers.rejects import Reject
from sdgad_io.site.stream_time import RECENT, StreamTime
from sdgad_io.values.parsing import EARLIEST, LATEST

_AROUND = 15  # events on each side of a moment


class PartitionClocks:
    """The stream's time, for a reader that takes one partition after another.

    The sequencer merges a backlog, and so finds none of it behind. Here each partition has a clock
    of its own during a catch-up, which starts from the stream's as of the last complete one.
    """

    def __init__(self, index: Index) -> None:
        self.tails = dict(index.tails)  # to be committed with the offsets that they reach
        self._recent, self._mapping = index.recent, index.mapping

    def reject_old(
        self, partition: Partition, decoded: DecodedRows, kinds: Kinds
    ) -> tuple[pa.Table, list[Reject]]:
        """Takes a partition's next events, and moves those too far behind to their rejects."""
        rows, tail, clock = decoded.rows, self.tails.get(str(partition), ()), StreamTime()
        timed = np.delete(np.arange(len(rows)), np.array(decoded.restamped, np.intp))
        offsets, times = rows["offset"].to_numpy()[timed], tables.microseconds(rows["time"])[timed]
        clock.advance(np.sort(np.array((*self._recent, *tail)[-RECENT:], np.int64)))
        behind = clock.advance(times)
        self.tails[str(partition)] = (*tail, *times[~behind][-RECENT:].tolist())[-RECENT:]
        behind &= ~np.isin(offsets, [at for at, kind in kinds.items() if kind == WARMING_HEADER[1]])
        if not behind.any():
            return rows, decoded.rejects
        faults = zip(offsets[behind], clock.faults(times[behind], self._mapping), strict=True)
        old = [Reject(partition, int(offset), b"", fault) for offset, fault in faults]
        return rows.take(np.delete(np.arange(len(rows)), timed[behind])), decoded.rejects + old

    def merged(self) -> tuple[int, ...]:
        """The stream's latest times, once every partition has been read."""
        return (*self._recent, *sorted(chain(*self.tails.values())))[-RECENT:]


def event_time_at(archive: ArchiveReader, moments: Ints) -> Ints:
    """How far the events had come at these of Kafka's timestamps, whenever they were archived.

    That is the newest of those sent just before, unless those sent just after are older. Then it
    had a stray clock, or history was being sent.
    """
    sent_at = archive.column("interactions", "sent_at")
    order = np.argsort(sent_at, kind="stable")
    places, of_moment = np.unique(sent_at.searchsorted(moments, sorter=order), return_inverse=True)
    times = archive.column("interactions", "time")[order]
    times = np.pad(times, _AROUND, constant_values=(EARLIEST, LATEST))
    runs = np.lib.stride_tricks.sliding_window_view(times, _AROUND)
    after = np.sort(runs[places + _AROUND])[:, _AROUND // 2]
    reached: Ints = np.minimum(runs[places].max(axis=1), after)
    return reached[of_moment]
