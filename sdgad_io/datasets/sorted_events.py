"""Any number of events as a source: sorted once, and kept in a scratch folder."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from sdgad_core.events.layout import Layout
from sdgad_io.datasets.sorting import in_time_order, spilling, with_keys
from sdgad_io.datasets.source import EventChunk

_SORTED_ROWS = 65_536


class SortedEvents:
    def __init__(self, layout: Layout, chunks: Iterable[EventChunk], folder: Path) -> None:
        self.layout = layout
        # The event is opaque here, since NumPy copies records field by field.
        event = f"V{layout.event.itemsize}"
        self._stored = np.dtype(
            [("events", event), ("labels", "<f4"), ("rows", "<i8"), ("declined", "<f4")]
        )
        self._file = folder / "events"
        self._size = 0
        width = self._stored.itemsize
        with spilling(folder), self._file.open("wb") as file:
            for batch in in_time_order(map(self._pack, chunks), folder, _SORTED_ROWS):
                packed = batch["stored"].cast(pa.binary(width))
                stored = np.frombuffer(packed.buffers()[1], f"V{width}", len(packed))
                file.write(stored.tobytes())
                self._size += len(stored)

    def __len__(self) -> int:
        return self._size

    def chunks(self, size: int) -> Iterator[EventChunk]:
        with self._file.open("rb") as events:
            for start in range(0, len(self), size):
                stored = np.fromfile(events, self._stored, min(size, len(self) - start))
                opaque, *columns = (stored[name].copy() for name in EventChunk._fields)
                yield EventChunk(opaque.view(self.layout.event), *columns)

    def _pack(self, chunk: EventChunk) -> pa.RecordBatch:
        """Each event as one run of bytes for the sort to carry."""
        stored = np.empty(len(chunk.events), self._stored)
        stored["events"] = chunk.events.view(self._stored["events"])
        stored["labels"], stored["rows"], stored["declined"] = chunk[1:]
        buffers = [None, pa.py_buffer(stored.tobytes())]
        packed = pa.Array.from_buffers(pa.binary(stored.itemsize), len(stored), buffers)
        return with_keys(chunk.events, chunk.rows, stored=packed)
