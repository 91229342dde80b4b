"""Removes what is older than the retention, counted back from the newest event."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sdgad_io.archive.index import NAMES
from sdgad_io.archive.store import Archive
from sdgad_io.archive.tables import CLOCKS, TIME, id_hashes, microseconds
from sdgad_io.values import EARLIEST

_SLACK = 50  # a row may outstay the retention by one part in this many, to spare rewrites


def expire(archive: Archive, retention: int) -> None:
    if (newest := archive.newest) is None:
        return
    cutoff = max(newest - retention, EARLIEST + 1)
    overdue = max(cutoff - retention // _SLACK, EARLIEST)
    for table in NAMES:
        for segment in archive.segments(table):
            if segment.oldest > overdue:
                continue
            rows = archive.read(segment)
            if table == "labels":
                rows = _renewed(archive, rows, cutoff, newest)
            archive.rewrite(segment, rows.filter(microseconds(rows[CLOCKS[table]]) >= cutoff))


def _renewed(archive: Archive, labels: pa.Table, cutoff: int, newest: int) -> pa.Table:
    """A label stays as long as its event, even if it came first, or before any event at all."""
    as_of = microseconds(pc.fill_null(labels["as_of"], pa.scalar(newest, TIME))).copy()
    if len(old := np.flatnonzero(as_of < cutoff)):
        ids = id_hashes(labels.take(old))
        for events in archive.scan("interactions", ["id"]):
            as_of[old[np.isin(ids, id_hashes(events))]] = newest
    return labels.set_column(labels.column_names.index("as_of"), "as_of", pa.array(as_of, TIME))
