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
from sdgad_io.archive.index import Segment, TableName
from sdgad_io.archive.store import Archive
from sdgad_io.archive.tables import among, hashes


class IdIndex:
    """The `ids` that it is asked about are hashes, ascending."""

    def __init__(self, archive: Archive) -> None:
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

    def find(self, table: TableName, ids: Ints, columns: list[str]) -> list[pa.Table]:
        """The rows with these ids, in the order of their arrival."""
        parts = []
        for segment in self._archive.segments(table) if len(ids) else ():
            if (held := self.holds(segment, ids)).any():
                ranked, rows = self._load(segment)
                rows = np.sort(rows[among(ranked, ids[held])])
                parts.append(self._archive.read(segment, columns).take(rows))
        return parts

    def prune(self) -> None:
        """Removes the files of segments that are gone."""
        kept = set(map(self._path, self._archive.index.segments))
        with self._archive.writing():
            for path in set(self._folder.glob("*")) - kept:
                path.unlink()

    def _load(self, segment: Segment) -> Ints:
        """[2, rows]."""
        path = self._path(segment)
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path, mmap_mode="r"))
        ids = hashes(self._archive.read(segment, ["id"])["id"])
        rows = np.argsort(ids)
        np.save(content := BytesIO(), ranked := np.stack([ids[rows], rows]))
        with self._archive.writing():
            self._folder.mkdir(exist_ok=True)
            write_durably(path, content.getbuffer())
        return ranked

    def _path(self, segment: Segment) -> Path:
        return self._folder / f"{segment.number:010}.npy"
