"""Removes what is older than the retention, counted back from the newest event."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import structlog

from sdgad_io.archive.index import TOPIC_TABLES
from sdgad_io.archive.store import Archive
from sdgad_io.archive.tables import RETENTION_COLUMNS, TIME, hashes, microseconds
from sdgad_io.values.parsing import EARLIEST, iso_time

_SLACK = 50  # a row may outstay the retention by one part in this many, to spare rewrites
_FEW_EVENTS = 100  # under this many, and under one in this many

log = structlog.get_logger()


def expire(archive: Archive, retention: int) -> None:
    if (newest := archive.newest) is None:
        return
    cutoff = max(newest - retention, EARLIEST + 1)
    overdue = max(cutoff - retention // _SLACK, EARLIEST)
    if not (
        due := [s for table in TOPIC_TABLES for s in archive.segments(table) if s.oldest <= overdue]
    ):
        return
    if _only_outliers_stay(archive, cutoff):
        _warn_once(
            f"Nothing expires: only a few events, the newest at {iso_time(newest)}, are within "
            "--retention, and the rest of the archive is not given up for them."
        )
        return
    before = {table: archive.rows(table) for table in TOPIC_TABLES}
    for segment in due:
        rows = archive.read(segment)
        if segment.table == "labels":
            rows = _renewed(archive, rows, cutoff, newest)
        archive.rewrite(
            segment, rows.filter(microseconds(rows[RETENTION_COLUMNS[segment.table]]) >= cutoff)
        )
    removed = {table: before[table] - archive.rows(table) for table in TOPIC_TABLES}
    if any(removed.values()):
        log.info("expired", before=iso_time(cutoff), **removed)


def _only_outliers_stay(archive: Archive, cutoff: int) -> bool:
    """Such as one test payment, dated today, among last year's events."""
    enough, staying = min(_FEW_EVENTS, archive.rows("interactions") / _FEW_EVENTS), 0
    for segment in archive.segments("interactions"):
        if staying < enough and segment.newest >= cutoff:
            staying += int(np.sum(archive.times(segment) >= cutoff))
    return staying < enough


@lru_cache(maxsize=1)
def _warn_once(warning: str) -> None:
    log.warning(warning)


def _renewed(archive: Archive, labels: pa.Table, cutoff: int, newest: int) -> pa.Table:
    """A label stays as long as its event, even if it came first, or before any event at all."""
    as_of = microseconds(pc.fill_null(labels["as_of"], pa.scalar(newest, TIME))).copy()
    if len(old := np.flatnonzero(as_of < cutoff)):
        ids = hashes(labels["id"].take(old))
        for events in archive.scan("interactions", ["id"]):
            as_of[old[np.isin(ids, hashes(events["id"]))]] = newest
    return labels.set_column(labels.column_names.index("as_of"), "as_of", pa.array(as_of, TIME))
