"""Events that share an id: repeats, ids that are used again, and the row numbers of two files."""

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Ints
from sdgad_core.events.batch import pairs
from sdgad_core.events.repeats import NONE, find_copies
from sdgad_io.archive.reader import ArchiveReader
from sdgad_io.archive.store import Archive
from sdgad_io.archive.tables import among, hashes, microseconds

_SHARING = np.dtype(
    [(name, np.int64) for name in ("row", "id", "pair", "time", "sent_at")] + [("made_up", bool)]
)


def events_sharing_ids(archive: ArchiveReader) -> NDArray[np.void]:
    """Each event whose id another has, in the order in which they were sent.

    A row counts the events in the archive's own order. Only the ids are all in memory at once.
    """
    ids = archive.column("interactions", "id")
    ranked = np.sort(ids)
    shared = np.unique(ranked[1:][ranked[1:] == ranked[:-1]])
    del ranked
    parts = [np.empty(0, _SHARING)]
    columns = ["src", "dst", "time", "sent_at", "made_up"]
    for rows, table in archive.scan_numbered("interactions", columns) if len(shared) else ():
        at = np.flatnonzero(among(ids[rows], shared))
        table, part = table.take(at), np.empty(len(at), _SHARING)
        part["row"], part["id"] = rows.start + at, ids[rows][at]
        part["pair"] = pairs(hashes(table["src"]), hashes(table["dst"]))
        part["time"], part["sent_at"] = microseconds(table["time"]), microseconds(table["sent_at"])
        part["made_up"] = table["made_up"].to_numpy()
        parts.append(part)
    found = np.concatenate(parts)
    parts.clear()
    return found[np.argsort(found["sent_at"], kind="stable")]


def drop_repeats(archive: Archive, id_lifetime: int) -> None:
    """For a reader of windows, since one may hold a repeat without its first copy.

    The archive must reach `id_lifetime` further back than the windows that are still open.
    """
    found = events_sharing_ids(archive)
    found = found[np.argsort(found["time"], kind="stable")]
    ids, ends, times, made_up = (found[name].copy() for name in ("id", "pair", "time", "made_up"))
    first, _ = find_copies(ids, ends, times, id_lifetime, made_up)
    repeats, start = np.zeros(archive.rows("interactions"), bool), 0
    repeats[found["row"][first != NONE]] = True
    for segment in archive.segments("interactions"):
        archive.remove(segment, repeats[start : (start := start + segment.rows)])


def match_events(ids: Ints, times: Ints, event_ids: Ints, event_times: Ints) -> Ints:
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
