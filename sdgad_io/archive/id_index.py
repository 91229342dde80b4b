"""Finds rows by their ids, and reads only the segments that hold them.

Each segment gets a file of its ids' hashes, ascending, and of the row that each is in. A search
touches a few of its pages. The files are a cache: one that is missing is made again.
"""

from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa

from sdgad_core.arrays import Ints, Mask
from sdgad_core.durable import write_durably
from sdgad_io.archive.index import TOPIC_TABLES, Segment, TableName
from sdgad_io.archive.reader import ArchiveReader
from sdgad_io.archive.store import Archive
from sdgad_io.archive.tables import among, hashes

_WORTH_A_FILE = 10_000  # rows. A smaller segment's ids are read in a few milliseconds.


class IdIndex:
    """The `ids` that it is asked about are hashes, ascending. Only an `Archive` gets new files."""

    def __init__(self, archive: ArchiveReader) -> None:
        self._archive, self._folder = archive, archive.folder / "ids"

    def ids(self, segment: Segment) -> Ints:
        """Ascending."""
        ids: Ints = self._load(segment)[0]
        return ids

    def holds(self, segment: Segment, ids: Ints) -> Mask:
        return among(ids, self.ids(segment))

    def held(self, table: TableName, ids: Ints) -> Mask:
        found = np.zeros(len(ids), bool)
        for segment in self._archive.segments(table) if len(ids) else ():
            found |= self.holds(segment, ids)
        return found

    def find(self, table: TableName, ids: Ints, columns: list[str] | None) -> list[pa.Table]:
        """The rows with these ids, in the order of their arrival."""
        parts = []
        for segment in self._archive.segments(table) if len(ids) else ():
            if (held := self.holds(segment, ids)).any():
                ranked, rows = self._load(segment)
                rows = np.sort(rows[among(ranked, ids[held])])
                parts.append(self._archive.read(segment, columns).take(rows))
        return parts

    def update(self) -> None:
        """Removes the files of segments that are gone, and makes those that readers will want."""
        assert isinstance(self._archive, Archive)
        segments, found = self._archive.index.segments, set(self._folder.glob("*"))
        with self._archive.writing():
            for path in found - set(map(self._path, segments)):
                path.unlink()
        for segment in segments:
            large = segment.table in TOPIC_TABLES and segment.rows >= _WORTH_A_FILE
            if large and self._path(segment) not in found:
                self._load(segment)

    def _load(self, segment: Segment) -> Ints:
        """[2, rows]."""
        path = self._path(segment)
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path, mmap_mode="r"))
        ids = hashes(self._archive.read(segment, ["id"])["id"])
        rows = np.argsort(ids)
        ranked = np.stack([ids[rows], rows])
        if isinstance(self._archive, Archive):
            np.save(content := BytesIO(), ranked)
            with self._archive.writing():
                self._folder.mkdir(exist_ok=True)
                write_durably(path, content.getbuffer())
        return ranked

    def _path(self, segment: Segment) -> Path:
        return self._folder / f"{segment.number:010}.npy"
