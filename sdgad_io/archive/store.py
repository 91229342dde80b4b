"""The archive's files. Each change writes new segments, then the index, then removes old ones.

A crash before the index is replaced leaves files that it does not name, and the offsets from which
they were read. The next start removes the files, and reads the records again.
"""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace

from sdgad_core.durable import write_durably
from sdgad_io.archive.index import (
    INDEX_FILE,
    NAMES,
    RESTORE,
    TABLES,
    Index,
    LastRound,
    Name,
    Segment,
)
from sdgad_io.archive.tables import CLOCKS, microseconds
from sdgad_io.values.parsing import EARLIEST
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping

SEGMENT_ROWS = 250_000

_SMALL_ROWS = SEGMENT_ROWS // 4
_MERGED_AT_ONCE = 16
_OWN_FILE = re.compile(r"\d{10}\.parquet|\.\d{10}\.parquet\.\w+")


class Archive:
    """The caller holds the folder's lock."""

    def __init__(self, folder: Path, mapping: InputMapping) -> None:
        self.folder = folder
        self.scratch = folder / "scratch"
        index = Index.read(folder)
        self._check_files(index)
        self.index = index or Index(mapping=mapping)
        self._check_features(mapping)
        self._written = self.index.written
        with self._writing():
            shutil.rmtree(self.scratch, ignore_errors=True)
            for name in (*TABLES, self.scratch.name):
                (folder / name).mkdir(parents=True, exist_ok=True)
        self.commit(mapping=mapping)
        self._drop_superseded()

    def _check_features(self, mapping: InputMapping) -> None:
        stored = self.index.mapping
        for kind in ("numeric", "categorical"):
            kept, asked = sorted(getattr(stored, kind)), sorted(getattr(mapping, kind))
            if kept != asked:
                raise UserError(
                    f"The archive in {self.folder} has the {kind} features {kept}, not {asked}. "
                    "To start another from what Kafka still holds, set --data-dir."
                )

    def segments(self, table: Name) -> list[Segment]:
        return [segment for segment in self.index.segments if segment.table == table]

    def rows(self, table: Name) -> int:
        return sum(segment.rows for segment in self.segments(table))

    @property
    def newest(self) -> int | None:
        """The newest event's time."""
        return max((segment.newest for segment in self.segments("interactions")), default=None)

    def read(self, segment: Segment, columns: list[str] | None = None) -> pa.Table:
        path = self.folder / segment.file
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                return file.read(columns, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise UserError(f"Cannot read {path}: {error}. {RESTORE}") from error

    def scan(self, table: Name, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """In the order of arrival."""
        return (self.read(segment, columns) for segment in self.segments(table))

    def append(
        self, table: Name, parts: Sequence[pa.Table], offsets: Mapping[str, int], **changes: Any
    ) -> None:
        """The rows, the offsets that follow them and any other changes become durable together."""
        parts = [part for part in parts if len(part)]
        labels = sum(
            pc.count(part["label"]).as_py() for part in parts if "label" in part.column_names
        )
        # A quiet topic would otherwise leave thousands of tiny files a day.
        small = [*takewhile(lambda s: s.rows < _SMALL_ROWS, self.segments(table)[::-1])][::-1]
        merged = small if parts and len(small) >= _MERGED_AT_ONCE else []
        segments = [segment for segment in self.index.segments if segment not in merged]
        if parts:
            segments.append(self._write(table, pa.concat_tables([*map(self.read, merged), *parts])))
        self.commit(
            segments=tuple(segments),
            offsets=self.index.offsets | dict(offsets),
            labels=self.index.labels + labels,
            **changes,
        )

    def rewrite(self, segment: Segment, rows: pa.Table | None) -> None:
        """Puts these rows, if there are any, in the segment's place."""
        segments = list(self.index.segments)
        place = segments.index(segment)
        segments[place : place + 1] = [self._write(segment.table, rows)] if rows else []
        self.commit(segments=tuple(segments))

    def rewind(self, offsets: Mapping[str, int]) -> None:
        """Forgets the rows from these offsets on, and the stream's time, to read them again."""
        self.commit(
            offsets=self.index.offsets | dict(offsets),
            superseded=dict(offsets),
            recent=(),
            tails={},
        )
        self._drop_superseded()

    def note_round(self, at: float) -> None:
        self.commit(last_round=LastRound(at, self.index.labels))

    def note_sweep(self, until: int, keep_from: int) -> None:
        """Also drops the events that no later window needs."""
        spent = {s for s in self.segments("interactions") if s.newest < keep_from}
        self.commit(
            swept_until=until, segments=tuple(s for s in self.index.segments if s not in spent)
        )
        for segment in self.segments("interactions"):
            if segment.oldest < keep_from:
                rows = self.read(segment)
                self.rewrite(segment, rows.filter(microseconds(rows["time"]) >= keep_from))

    def _drop_superseded(self) -> None:
        if not (starts := self.index.superseded):
            return
        keys, offsets = pa.array(starts.keys()), pa.array(starts.values())
        for segment in (s for s in self.index.segments if s.table in NAMES):
            rows = self.read(segment)
            ends = offsets.take(pc.index_in(rows["log"], keys))
            kept = rows.filter(pc.fill_null(pc.less(rows["offset"], ends), True))
            if len(kept) < len(rows):
                self.rewrite(segment, kept)
        self.commit(superseded={})

    def _check_files(self, index: Index | None) -> None:
        """A crash leaves one new file at most. With more, the index is not this archive's."""
        found = {path for path in self._files() if path.suffix == ".parquet"}
        if index is None and found:
            raise UserError(f"{self.folder} has lost its {INDEX_FILE}. {RESTORE}")
        if index and (
            not found >= {self.folder / segment.file for segment in index.segments}
            or any(int(path.stem) > index.written for path in found)
        ):
            raise UserError(
                f"The files in {self.folder} are not those of its {INDEX_FILE}. {RESTORE}"
            )

    def _files(self) -> set[Path]:
        """Segments and their drafts, but nothing that a user has put there."""
        paths = (path for name in TABLES for path in self.folder.glob(f"{name}/*"))
        return {path for path in paths if _OWN_FILE.fullmatch(path.name)}

    def _write(self, table: Name, rows: pa.Table) -> Segment:
        times = pc.min_max(pc.fill_null(rows[CLOCKS[table]].cast(pa.int64()), EARLIEST)).as_py()
        segment = Segment(table, self._written, len(rows), times["min"], times["max"])
        self._written += 1
        content = pa.BufferOutputStream()
        pq.write_table(rows, content, compression="zstd", write_page_checksum=True)
        with self._writing():
            write_durably(self.folder / segment.file, memoryview(content.getvalue()))
        return segment

    def commit(self, **changes: Any) -> None:
        """Changes these fields of the index."""
        index = replace(self.index, written=self._written, **changes)
        with self._writing():
            index.write(self.folder)
            self.index = index
            for path in self._files() - {self.folder / segment.file for segment in index.segments}:
                path.unlink()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"Cannot write the archive in {self.folder}: {error.strerror}. Nothing is lost "
                "while Kafka still holds it."
            ) from error
