"""Frames that have queued up go through the state together.

Most of an update's cost is in loading and saving its node, which a longer run of updates does less
often. `advance` gives the same contexts however its updates are cut.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sdgad_core.arrays import Ints
from sdgad_core.events.batch import drop_unseen
from sdgad_core.events.layout import Layout, Records, Repeat
from sdgad_core.events.updates import REPORT_UPDATE, NodeUpdates
from sdgad_core.state.advance import NodeContexts
from sdgad_core.state.records import header
from sdgad_core.state.reports import NEVER
from sdgad_processors.wire.frames import NODE, SLOT, UpdatesFrame, layout_of

_MOST_BYTES = 12 << 20  # of records, if each update has a full one to itself


class FrameRun:
    """Consecutive frames of one layout. `first` is the one that the site was founded with."""

    def __init__(self, frame: UpdatesFrame, first: Layout) -> None:
        self.frames, self._layout = [frame], layout_of(frame, first)

    @property
    def updates(self) -> NodeUpdates:
        def joined(field: str, dtype: DTypeLike) -> NDArray[Any]:
            return np.frombuffer(b"".join(getattr(frame, field) for frame in self.frames), dtype)

        layout, nodes = self._layout, joined("nodes", NODE)
        return NodeUpdates(
            nodes,
            joined("entries", layout.entry),
            joined("operations", np.uint8),
            (joined("slots", SLOT) % len(layout.roles)).astype(np.uint8),
            joined("parties", NODE).reshape(len(nodes), len(layout.roles) * layout.counts_parties),
        )

    @property
    def reports(self) -> Records:
        return np.frombuffer(b"".join(frame.reports for frame in self.frames), REPORT_UPDATE)

    def admits(self, frame: UpdatesFrame, room: int) -> bool:
        last, layout = self.frames[-1], self._layout
        nodes = sum(
            len(each.operations) + len(each.reports) // REPORT_UPDATE.itemsize
            for each in (*self.frames, frame)
        )
        record = header(layout).itemsize + layout.history * layout.entry.itemsize
        return (
            frame.batch == last.batch + 1
            and _settings(frame) == _settings(last)
            and nodes * record <= min(room, _MOST_BYTES)
            and self._keeps_reports_in_place(frame)
        )

    def divide(self, found: NodeContexts) -> Iterator[NodeContexts]:
        """Each frame's part."""
        if len(self.frames) == 1:
            yield found
            return
        contexts, entries, former = found
        changed = np.flatnonzero(contexts["repeat"] == Repeat.CHANGED)
        for ends in pairwise(accumulate((len(f.operations) for f in self.frames), initial=0)):
            own, copies = contexts[slice(*ends)], former[slice(*changed.searchsorted(ends))]
            yield NodeContexts(own, entries.take(drop_unseen(own)), copies)

    def _keeps_reports_in_place(self, frame: UpdatesFrame) -> bool:
        """Reports fall in by their times, so a late one, or a late event, could move one."""
        earlier, later = self.reports["due"], np.frombuffer(frame.reports, REPORT_UPDATE)["due"]
        if len(earlier) and (self._times(frame) <= earlier.max()).any():
            return False
        if not len(later):
            return True
        before = [earlier, *map(self._times, self.frames)]
        return bool(later.min() >= np.concatenate(before).max(initial=NEVER))

    def _times(self, frame: UpdatesFrame) -> Ints:
        times: Ints = np.frombuffer(frame.entries, self._layout.entry)["time"]
        return times


def in_runs(frames: Iterable[UpdatesFrame], first: Layout, room: int) -> list[FrameRun]:
    """`room` is for a run's records, in bytes."""
    runs: list[FrameRun] = []
    for frame in frames:
        if runs and runs[-1].admits(frame, room):
            runs[-1].frames.append(frame)
        else:
            runs.append(FrameRun(frame, first))
    return runs


def _settings(frame: UpdatesFrame) -> tuple[object, ...]:
    return frame.widths, frame.expiry, frame.repeat_window, frame.windows
