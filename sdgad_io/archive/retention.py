"""Removes what is older than the retention, counted back from the newest event."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import structlog

from sdgad_io.archive.index import NAMES
from sdgad_io.archive.store import Archive
from sdgad_io.archive.tables import CLOCKS, TIME, hashes, microseconds
from sdgad_io.values.parsing import EARLIEST, iso_time

_SLACK = 50  # a row may outstay the retention by one part in this many, to spare rewrites
_FEW_EVENTS = 100  # under this many, and under one in this many

log = structlog.get_logger()


def expire(archive: Archive, retention: int) -> None:
    if (newest := archive.newest) is None:
        return
    cutoff = max(newest - retention, EARLIEST + 1)
    overdue = max(cutoff - retention // _SLACK, EARLIEST)
    if not (due := [s for table in NAMES for s in archive.segments(table) if s.oldest <= overdue]):
        return
    if _rests_on_strays(archive, cutoff):
        _tell_once(
            f"Nothing expires: only a few events, the newest at {iso_time(newest)}, are within "
            "--retention, and the rest of the archive is not given up for them."
        )
        return
    before = {table: archive.rows(table) for table in NAMES}
    for segment in due:
        rows = archive.read(segment)
        if segment.table == "labels":
            rows = _renewed(archive, rows, cutoff, newest)
        archive.rewrite(segment, rows.filter(microseconds(rows[CLOCKS[segment.table]]) >= cutoff))
    removed = {table: before[table] - archive.rows(table) for table in NAMES}
    if any(removed.values()):
        log.info("expired", before=iso_time(cutoff), **removed)


def _rests_on_strays(archive: Archive, cutoff: int) -> bool:
    """Such as one test payment, dated today, among the events of a trial on last year's data."""
    enough, staying = min(_FEW_EVENTS, archive.rows("interactions") / _FEW_EVENTS), 0
    for segment in archive.segments("interactions"):
        if staying < enough and segment.newest >= cutoff:
            staying += int(np.sum(microseconds(archive.read(segment, ["time"])["time"]) >= cutoff))
    return staying < enough


@lru_cache(maxsize=1)
def _tell_once(warning: str) -> None:
    log.warning(warning)


def _renewed(archive: Archive, labels: pa.Table, cutoff: int, newest: int) -> pa.Table:
    """A label stays as long as its event, even if it came first, or before any event at all."""
    as_of = microseconds(pc.fill_null(labels["as_of"], pa.scalar(newest, TIME))).copy()
    if len(old := np.flatnonzero(as_of < cutoff)):
        ids = hashes(labels["id"].take(old))
        for events in archive.scan("interactions", ["id"]):
            as_of[old[np.isin(ids, hashes(events["id"]))]] = newest
    return labels.set_column(labels.column_names.index("as_of"), "as_of", pa.array(as_of, TIME))
