"""Works through new rows, a bounded step at a time, for the reports that they call for.

A step compares all that is known of its ids with the archived copy of `PREFIX.reports`, so doing
one again publishes nothing twice. Its rows count as reported only once the broker has the reports.
"""

from collections.abc import Callable

import numpy as np

from sdgad_core.arrays import Ints
from sdgad_io.archive import tables
from sdgad_io.archive.id_index import IdIndex
from sdgad_io.archive.index import Segment
from sdgad_io.archive.reports import Cases
from sdgad_io.archive.store import Archive
from sdgad_io.serializers.reports import NamedReports

_BACKFILL = 5000  # labels at once
_STEP_ROWS = 50_000  # after which a step takes no further segment
_NO_IDS = np.empty(0, np.int64)


class Reporter:
    def __init__(self, archive: Archive) -> None:
        self._archive, self._index = archive, IdIndex(archive)
        self._waiting: dict[int, Ints] = {}  # by the number of a segment of labels
        self._checked: set[int] = set()  # the segments of events that those have met

    @property
    def behind(self) -> bool:
        return bool(self._unreported())

    def step(self, publish: Callable[[NamedReports], None]) -> None:
        """The archive must have caught up with the topics since the last."""
        self._index.update()
        for segment in self._unreported():
            if segment.table == "labels" and segment.rows - segment.reported > _BACKFILL:
                self._spread(segment)
        taken, rows = {}, 0
        for segment in self._unreported():
            if rows < _STEP_ROWS:
                taken[segment] = segment.rows
                rows += segment.rows - segment.reported
        if not taken:
            return
        news = zip(*map(self._news, taken), strict=True)
        ids, own_frauds = (np.unique(np.concatenate(parts)) for parts in news)
        if len(ids):
            cases = Cases(self._archive.index.mapping, self._index.find, ids, own_frauds)
            publish(cases.unpublished())
        self._archive.note_reported(taken)

    def waiting(self) -> int:
        """The labelled ids that no event has. Their labels stay until the retention ends."""
        index, events = self._index, self._archive.segments("interactions")
        new = [segment for segment in events if segment.number not in self._checked]
        waiting = {}
        for labels in self._archive.segments("labels"):
            known = labels.number in self._waiting
            ids = self._waiting[labels.number] if known else np.unique(index.ids(labels))
            for segment in new if known else events:
                ids = ids[~index.holds(segment, ids)] if len(ids) else ids
            waiting[labels.number] = ids
        self._waiting, self._checked = waiting, {segment.number for segment in events}
        return len(np.unique(np.concatenate([_NO_IDS, *waiting.values()])))

    def _unreported(self) -> list[Segment]:
        """Labels first, and then the newest, so that no backlog holds up what is fresh."""
        segments = (
            segment
            for segment in reversed(self._archive.index.segments)
            if segment.table in ("interactions", "labels", "reports")
            and segment.reported < segment.rows
        )
        return sorted(segments, key=lambda segment: segment.table != "labels")

    def _spread(self, labels: Segment) -> None:
        """Leaves a backfill to its payments' segments, which are then read once each."""
        ids, segments = np.unique(self._index.ids(labels)), self._archive.segments
        payments = (*segments("interactions"), *segments("reports"))
        again = {s: 0 for s in payments if s.reported and self._index.holds(s, ids).any()}
        self._archive.note_reported(again | {labels: labels.rows})

    def _news(self, segment: Segment) -> tuple[Ints, Ints]:
        """Of its unreported rows, the ids that may call for a report, and those of own frauds."""
        columns = ["id", "label", *["ours"] * (segment.table == "reports")]
        rows = tables.from_others(self._archive.read(segment, columns).slice(segment.reported))
        order = np.argsort(ids := tables.hashes(rows["id"]))
        ids, labels = ids[order], tables.label_values(rows)[order]
        if segment.table == "labels":
            return ids, _NO_IDS
        news = self._index.held("labels", ids)
        if segment.table == "reports":
            return ids[news | (labels == 0)], _NO_IDS
        if self._archive.index.mapping.delay is None:
            return ids[news], _NO_IDS
        news[labels == 0] |= self._index.held("reports", ids[labels == 0])
        return ids[news | (labels == 1)], ids[labels == 1]
