"""Reads the files that an archive's index names."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from sdgad_io.archive.index import RESTORE, Index, Segment, TableName
from sdgad_io.archive.tables import TIME, hashes, mapped_columns, microseconds
from sdgad_schemas.errors import UserError


class ArchiveReader:
    def __init__(self, folder: Path, index: Index) -> None:
        self.folder, self.index = folder, index
        self.scratch = folder / "scratch"

    def segments(self, table: TableName) -> list[Segment]:
        return [segment for segment in self.index.segments if segment.table == table]

    def rows(self, table: TableName) -> int:
        return sum(segment.rows for segment in self.segments(table))

    @property
    def newest(self) -> int | None:
        """The newest event's time."""
        return max((segment.newest for segment in self.segments("interactions")), default=None)

    def read(self, segment: Segment, columns: list[str] | None = None) -> pa.Table:
        """A segment from before the site gained a field has nulls for it."""
        path = self.folder / segment.file
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                rows = file.read(columns, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise UserError(f"Cannot read {path}: {error}. {RESTORE}") from error
        for name, kind in mapped_columns(segment.table, self.index.mapping).items():
            if name not in rows.column_names and (columns is None or name in columns):
                rows = rows.append_column(name, pa.nulls(len(rows), kind))
        return rows.select(columns) if columns else rows

    def scan(self, table: TableName, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """In the order of arrival."""
        return (self.read(segment, columns) for segment in self.segments(table))

    def scan_numbered(
        self, table: TableName, columns: list[str] | None = None
    ) -> Iterator[tuple[slice, pa.Table]]:
        """Each segment with its rows' numbers in the whole table."""
        start = 0
        for part in self.scan(table, columns):
            yield slice(start, start := start + len(part)), part

    def column(self, table: TableName, name: str) -> NDArray[np.int64]:
        """A whole table's times in microseconds, or its ids as hashes."""
        values = np.empty(self.rows(table), np.int64)
        for rows, part in self.scan_numbered(table, [name]):
            values[rows] = (microseconds if part[name].type == TIME else hashes)(part[name])
        return values

    def times(self, segment: Segment) -> NDArray[np.int64]:
        return microseconds(self.read(segment, ["time"])["time"])
