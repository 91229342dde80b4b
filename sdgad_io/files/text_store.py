"""What events leave behind when they are hashed and sorted: on disk, in the file's order."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sdgad_core.events.layout import Records
from sdgad_io.files.reading import Extra, Part
from sdgad_io.values.rows import Objects, Rows


class TextStore:
    """Keeps ids and extra fields and, with `text`, the endpoints and categories too."""

    def __init__(self, path: Path, extras: Iterable[Extra], text: bool) -> None:
        self._path = path
        self.fields = {extra.flag: extra.field for extra in extras}
        self.text = text

    def keep(self, parts: Iterable[Part]) -> Iterator[Part]:
        with ExitStack() as files:
            writer = None
            for part in parts:
                batch = self._columns_of(part)
                if writer is None:
                    stream = files.enter_context(pa.OSFile(str(self._path), "w"))
                    writer = files.enter_context(pa.ipc.new_stream(stream, batch.schema))
                writer.write_batch(batch)
                yield part

    def ids(self) -> Iterator[pa.Array]:
        return (batch["id"] for batch in self._batches())

    def extra(self, flag: str, rows: NDArray[np.int64]) -> NDArray[Any]:
        """An extra field's values in these rows of the file."""
        return np.asarray(self._take([flag], rows)[flag])

    def rows(self, events: Records, rows: NDArray[np.int64]) -> Rows:
        """These events, which are in those rows of the file, with their text."""
        table = self._take(["id", "text"], rows)
        shape = len(rows), 2 + events["categorical"].shape[1]
        text: Objects = np.array(table["text"].to_pylist(), object).reshape(shape)
        ids = np.array(table["id"].to_pylist(), object)
        passthrough, kinds = np.full(len(rows), b"{}", object), np.zeros(len(rows), np.uint8)
        return Rows(events, ids, text[:, :2], text[:, 2:], passthrough, kinds)

    def _columns_of(self, part: Part) -> pa.RecordBatch:
        columns = {"id": pa.array(part.rows.ids, pa.string())} | part.extras
        if self.text:
            text = np.hstack([part.rows.endpoints, part.rows.categories])
            words = pa.array(text.ravel(), pa.string())
            columns["text"] = pa.FixedSizeListArray.from_arrays(words, text.shape[1])
        return pa.record_batch(columns)

    def _take(self, names: list[str], rows: NDArray[np.int64]) -> pa.Table:
        wanted, places = np.unique(rows, return_inverse=True)
        found, start = [], 0
        for batch in self._batches():
            low, high = np.searchsorted(wanted, [start, start + len(batch)])
            found.append(batch.select(names).take(wanted[low:high] - start))
            start += len(batch)
        return pa.Table.from_batches(found).take(places)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(self._path)) as stream:
            yield from pa.ipc.open_stream(stream)
