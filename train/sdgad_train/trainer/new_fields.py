"""Leaves out of a candidate the fields that only events after its training part have.

It could not learn them, and would meet their values with the weights that it was born with.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import msgspec
import numpy as np

from sdgad_core.events.layout import Records
from sdgad_io.archive.snapshot import Field
from sdgad_io.datasets.source import EventChunk, EventSource
from sdgad_io.site.definition import KINDS
from sdgad_schemas.settings.mapping import InputMapping


class WithoutFields:
    """A source, and its mapping."""

    def __init__(
        self, source: EventSource, mapping: InputMapping, fields: Collection[Field]
    ) -> None:
        self._source, self._columns = source, dict[str, list[int]]()
        self.layout, self.mapping = source.layout, mapping
        for kind in KINDS:
            names = getattr(source.layout, kind)
            kept = {n: getattr(mapping, kind)[n] for n in names if (kind, n) not in fields}
            self._columns[kind] = [names.index(name) for name in kept]
            self.layout = replace(self.layout, **{kind: tuple(kept)})  # type: ignore[arg-type]
            self.mapping = msgspec.structs.replace(self.mapping, **{kind: kept})
        self.reports = self._narrow(source.reports, self.layout.report)

    def __len__(self) -> int:
        return len(self._source)

    def chunks(self, size: int) -> Iterator[EventChunk]:
        for chunk in self._source.chunks(size):
            yield chunk._replace(events=self._narrow(chunk.events, self.layout.event))

    def _narrow(self, rows: Records, dtype: np.dtype[np.void]) -> Records:
        if rows.dtype == dtype:
            return rows
        narrow = np.empty(len(rows), dtype)
        for name in dtype.names or ():
            narrow[name] = rows[name][:, self._columns[name]] if name in KINDS else rows[name]
        return narrow
