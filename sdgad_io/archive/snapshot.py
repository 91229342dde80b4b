"""The archive as training reads it: each payment once, in time order, with its standing label."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sdgad_core.events.layout import Layout
from sdgad_core.events.repeats import NONE, Ints
from sdgad_io.archive import tables
from sdgad_io.archive.index import Name
from sdgad_io.archive.shared_ids import owners, placed, sharers
from sdgad_io.archive.store import Archive
from sdgad_io.datasets.labels import NO_VERDICTS, Relabelled, StandingLabels
from sdgad_io.datasets.repeats import FirstCopies
from sdgad_io.datasets.sorted_events import SortedEvents
from sdgad_io.datasets.source import EventChunk

_CHUNK = 65_536


class Alerts(NamedTuple):
    """The payments that a worker published an alert for, each with its first."""

    places: NDArray[np.intp]  # [A]: in the snapshot, ascending and distinct
    scores: NDArray[np.float64]  # [A], NaN where unknown
    models: NDArray[np.str_]  # [A]: versions, empty where unknown


class Snapshot(NamedTuple):
    source: Relabelled
    times: NDArray[np.int64]  # [N], ascending
    labels: NDArray[np.float32]  # [N], after maturity; NaN where unknown
    declined: NDArray[np.float32]  # [N]: 1 if stopped, 0 if let through, NaN where nothing says
    alerts: Alerts

    @property
    def alerted(self) -> NDArray[np.bool_]:
        """[N]: a worker published an alert for it."""
        alerted = np.zeros(len(self.times), bool)
        alerted[self.alerts.places] = True
        return alerted


@contextmanager
def snapshot(
    archive: Archive, layout: Layout, bipartite: bool, maturity: int | None
) -> Iterator[Snapshot]:
    """The archive must hold an event."""
    with TemporaryDirectory(dir=archive.scratch) as folder:
        source = _payments(archive, layout, bipartite, maturity, Path(folder))
        alert_ids, alert_times = _joined(archive, "alerts", "time")
        alerts = StandingLabels(ids := np.unique(alert_ids), np.ones(len(ids), np.float32), 0)
        times, labels, declined = (np.empty(len(source), kind) for kind in ("i8", "f4", "f4"))
        suspects = []
        for start, chunk in zip(range(0, len(source), _CHUNK), source.chunks(_CHUNK), strict=True):
            rows = slice(start, start + _CHUNK)
            times[rows], labels[rows] = chunk.events["time"], chunk.labels
            declined[rows] = chunk.declined
            listed = np.sort(alerts.find(chunk.events["id"])[0])
            suspects.append((start + listed, chunk.events["id"][listed]))
        places, ids = map(np.concatenate, zip(*suspects, strict=True))
        about = owners(alert_ids, alert_times, ids, times[places])
        owned = np.flatnonzero(about != NONE)
        owned = owned[np.argsort(alert_times[owned], kind="stable")]
        places, first = np.unique(places[about[owned]], return_index=True)
        yield Snapshot(source, times, labels, declined, _alerts(archive, places, owned[first]))


def _alerts(archive: Archive, places: NDArray[np.intp], rows: NDArray[np.intp]) -> Alerts:
    """These rows of the table, as those of the payments in these places."""
    if not len(rows):
        return Alerts(places, np.empty(0), np.empty(0, str))
    table = pa.concat_tables(archive.scan("alerts", ["model", "score"])).take(rows)
    return Alerts(places, table["score"].to_numpy(), tables.versions(table))


def _payments(
    archive: Archive, layout: Layout, bipartite: bool, maturity: int | None, folder: Path
) -> Relabelled:
    """A label is for every event with its id, unless we made that id up. Then it is for one."""
    shared = sharers(archive)
    # Copies at one time are sorted by their rows, so they trade those into the order of sending.
    rows = np.arange(archive.rows("interactions"))
    rows[shared["row"]] = shared["row"] = np.sort(shared["row"])
    made_up = shared["row"][shared["made_up"]]
    by_id, by_row = _verdicts(
        archive, shared[np.isin(shared["id"], shared["id"][shared["made_up"]])]
    )
    del shared
    events = SortedEvents(layout, _events(archive, layout, bipartite, rows, by_row), folder)
    return Relabelled(FirstCopies(events, made_up), by_id, maturity)


def _events(
    archive: Archive, layout: Layout, bipartite: bool, rows: Ints, by_row: StandingLabels
) -> Iterator[EventChunk]:
    for held, segment in placed(archive):
        for start in range(0, len(segment), _CHUNK):
            table, numbers = segment.slice(start, _CHUNK), rows[held][start : start + _CHUNK]
            labels = tables.label_values(table).copy()
            listed, places = by_row.find(numbers)
            labels[listed] = by_row.labels[places]
            declined = tables.label_values(table, "declined")
            yield EventChunk(tables.to_events(table, layout, bipartite), labels, numbers, declined)


def _verdicts(
    archive: Archive, namesakes: NDArray[np.void]
) -> tuple[StandingLabels, StandingLabels]:
    """By id and, for these events, by row."""
    if not archive.rows("labels"):
        return NO_VERDICTS, NO_VERDICTS
    ids, times = _joined(archive, "labels", "labeled_at")
    labels = np.concatenate([*map(tables.label_values, archive.scan("labels", ["label"]))])
    if not len(namesakes):
        return StandingLabels.latest(ids, labels, times), NO_VERDICTS
    about = owners(*_joined(archive, "labels", "sent_at"), namesakes["id"], namesakes["sent_at"])
    one, every = about != NONE, about == NONE
    return (
        StandingLabels.latest(ids[every], labels[every], times[every]),
        StandingLabels.latest(namesakes["row"][about[one]], labels[one], times[one]),
    )


def _joined(archive: Archive, table: Name, clock: str) -> tuple[Ints, Ints]:
    """A table's ids, and one of its times."""
    ids, times = np.empty((2, archive.rows(table)), np.int64)
    start = 0
    for part in archive.scan(table, ["id", clock]):
        rows = slice(start, start := start + len(part))
        ids[rows], times[rows] = tables.hashes(part["id"]), tables.microseconds(part[clock])
    return ids, times
