"""The archive as training reads it: distinct events in time order, with their standing labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.layout import Layout
from sdgad_io.archive import tables
from sdgad_io.archive.store import Archive
from sdgad_io.files.sorted_events import SortedEvents
from sdgad_io.labels import NO_VERDICTS, Relabelled, Verdicts
from sdgad_io.source import Chunk

_CHUNK = 65_536
_LABELLED_FIRST = 1 << 48


class Snapshot(NamedTuple):
    source: Relabelled
    times: NDArray[np.int64]  # [N], ascending
    labels: NDArray[np.float32]  # [N], after maturity; NaN where unknown
    alerted: NDArray[np.bool_]  # [N]: a worker published an alert for it


@contextmanager
def snapshot(
    archive: Archive, layout: Layout, bipartite: bool, maturity: int | None
) -> Iterator[Snapshot]:
    """The archive must hold an event."""
    with TemporaryDirectory(dir=archive.scratch) as folder:
        chunks = _events(archive, layout, bipartite)
        events = SortedEvents(layout, chunks, Path(folder), distinct=True)
        source = Relabelled(events, _verdicts(archive), maturity)
        alerts = _alerts(archive)
        found = Snapshot(source, *(np.empty(len(source), kind) for kind in ("i8", "f4", "?")))
        for start, chunk in zip(range(0, len(source), _CHUNK), source.chunks(_CHUNK), strict=True):
            rows = slice(start, start + _CHUNK)
            found.times[rows], found.labels[rows] = chunk.events["time"], chunk.labels
            found.alerted[rows] = False
            found.alerted[start + alerts.find(chunk.events["id"])[0]] = True
        yield found


def _events(archive: Archive, layout: Layout, bipartite: bool) -> Iterator[Chunk]:
    """Of a producer's duplicates, the last that carries a label gets the lowest row."""
    read = 0
    for segment in archive.scan("interactions"):
        for start in range(0, len(segment), _CHUNK):
            table = segment.slice(start, _CHUNK)
            labels = tables.label_values(table)
            rows = -np.arange(read, read := read + len(table)) - _LABELLED_FIRST * ~np.isnan(labels)
            yield Chunk(tables.to_events(table, layout, bipartite), labels, rows)


def _verdicts(archive: Archive) -> Verdicts:
    parts = [
        (tables.id_hashes(t), tables.label_values(t), tables.microseconds(t["labeled_at"]))
        for t in archive.scan("labels", ["id", "label", "labeled_at"])
    ]
    if not parts:
        return NO_VERDICTS
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    parts.clear()
    return Verdicts.latest(*columns)


def _alerts(archive: Archive) -> Verdicts:
    """An alert is the model's verdict."""
    hashes = map(tables.id_hashes, archive.scan("alerts", ["id"]))
    ids = np.unique(np.concatenate([NO_VERDICTS.ids, *hashes]))
    return Verdicts(ids, np.ones(len(ids), np.float32), 0)
