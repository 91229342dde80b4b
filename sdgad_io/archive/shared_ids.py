"""Events that share an id: repeats, ids that are used again, and the row numbers of two files."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sdgad_core.events.batch import pairs
from sdgad_core.events.repeats import NONE, Ints
from sdgad_io.archive.store import Archive
from sdgad_io.archive.tables import hashes, microseconds

SHARER = np.dtype(
    [(name, np.int64) for name in ("row", "id", "pair", "time", "sent_at")] + [("made_up", bool)]
)


def sharers(archive: Archive) -> NDArray[np.void]:
    """Each event whose id another has, in the order in which they were sent.

    A row counts the events in the archive's own order. Only the ids are all in memory at once.
    """
    ids = np.empty(archive.rows("interactions"), np.int64)
    for rows, table in placed(archive, ["id"]):
        ids[rows] = hashes(table["id"])
    ranked = np.sort(ids)
    shared = np.unique(ranked[1:][ranked[1:] == ranked[:-1]])
    del ranked
    parts = [np.empty(0, SHARER)]
    columns = ["src", "dst", "time", "sent_at", "made_up"]
    for rows, table in placed(archive, columns) if len(shared) else ():
        at = np.flatnonzero(shared.take(shared.searchsorted(ids[rows]), mode="clip") == ids[rows])
        table, part = table.take(at), np.empty(len(at), SHARER)
        part["row"], part["id"] = rows.start + at, ids[rows][at]
        part["pair"] = pairs(hashes(table["src"]), hashes(table["dst"]))
        part["time"], part["sent_at"] = microseconds(table["time"]), microseconds(table["sent_at"])
        part["made_up"] = table["made_up"].to_numpy()
        parts.append(part)
    found = np.concatenate(parts)
    parts.clear()
    return found[np.argsort(found["sent_at"], kind="stable")]


def placed(archive: Archive, columns: list[str] | None = None) -> Iterator[tuple[slice, pa.Table]]:
    """Each segment of events, with the rows that it holds."""
    start = 0
    for table in archive.scan("interactions", columns):
        yield slice(start, start := start + len(table)), table


def owners(ids: Ints, times: Ints, event_ids: Ints, event_times: Ints) -> Ints:
    """The event that each label or alert is about: the last with its id by then, or the first.

    `NONE` where no event has the id.
    """
    events = len(event_ids)
    every_id = np.append(event_ids, ids)
    order = np.lexsort((np.append(event_times, times), every_id))  # stable: events come first
    ranked, asked = order[order < events], order >= events
    before = np.cumsum(~asked)[asked]
    found = np.full(len(ids), NONE)
    for neighbor in (before, before - 1) if events else ():
        event = ranked.take(neighbor, mode="clip")
        fits = event_ids[event] == every_id[order[asked]]
        found[order[asked][fits] - events] = event[fits]
    return found
