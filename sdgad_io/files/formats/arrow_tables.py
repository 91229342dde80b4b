"""Arrow's batches as pages. Each value becomes what JSON would hold for it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sdgad_io.files.formats.table import PAGE_ROWS, Page, ReadOptions, Table, respell

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class InMemory:
    """A table that stands where a file's path would, under the name that messages give it."""

    name: str
    table: pa.Table

    def __str__(self) -> str:
        return self.name


class ArrowColumns:
    """A schema's columns, under the names by which `fields` ask for them."""

    def __init__(self, origin: object, schema: pa.Schema, fields: Collection[str]) -> None:
        self._fields = fields
        roots = [field.partition(".")[0] for field in fields]
        names = respell(origin, schema.names, [*fields, *roots])
        self._spelling = dict(zip(schema.names, names, strict=True))
        empty = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema)
        self.names = list(self._flatten(empty))

    def to_read(self, whole: bool) -> list[str]:
        """Under their stored names."""
        return [
            stored
            for stored, name in self._spelling.items()
            if whole or any(f"{field}.".startswith(f"{name}.") for field in self._fields)
        ]

    def pages(self, batches: Iterable[pa.RecordBatch], whole: bool, first: int) -> Iterator[Page]:
        """Their rows are numbered from `first`."""
        for batch in filter(len, batches):
            arrays = self._flatten(batch)
            columns = {f: _values(arrays[f]) for f in self._fields if f in arrays}
            records = _objects(self._spelling.values(), batch.columns) if whole else []
            yield Page(dict(columns), range(first, first + len(batch)), records)
            first += len(batch)

    def _flatten(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        names = [self._spelling[stored] for stored in batch.schema.names]
        return _with_members(dict(zip(names, batch.columns, strict=True)))


class MemoryTable(Table[InMemory]):
    place = "position"

    def __init__(self, origin: InMemory, options: ReadOptions) -> None:
        super().__init__(origin, options)
        self._columns = ArrowColumns(origin, origin.table.schema, options.fields)
        self.names = self._columns.names

    def pages(self, whole: bool) -> Iterator[Page]:
        table = self.origin.table.select(self._columns.to_read(whole))
        return self._columns.pages(table.to_batches(PAGE_ROWS), whole, first=0)


def _with_members(arrays: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Adds each struct's members as `a.b`. As in JSON, a column of that very name comes first."""
    members = {
        f"{name}.{field.name}": member
        for name, array in arrays.items()
        if pa.types.is_struct(array.type)
        for field, member in zip(array.type, array.flatten(), strict=True)
        if f"{name}.{field.name}" not in arrays
    }
    return arrays | _with_members(members) if members else arrays


def _values(array: pa.Array) -> list[Any]:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if pa.types.is_struct(kind):
        objects = _objects(kind.names, array.flatten())
        present = array.is_valid().to_pylist()
        return [found if valid else None for found, valid in zip(objects, present, strict=True)]
    if pa.types.is_decimal(kind):
        number = float if kind.scale > 0 else int
        return [value if value is None else number(value) for value in array.to_pylist()]
    if pa.types.is_duration(kind):
        # Its stored count depends on a resolution that pandas picks by itself.
        counts, scale = array.cast(pa.int64()).to_pylist(), _PER_SECOND[kind.unit]
        return [count if count is None else count / scale for count in counts]
    if pa.types.is_timestamp(kind):
        text = array.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        array = pc.binary_join_element_wise(pc.replace_substring(text, " ", "T"), "Z", "")
    elif pa.types.is_temporal(kind):
        array = array.cast(pa.string())
    values: list[Any] = array.to_pylist()
    return values


def _objects(names: Iterable[str], arrays: list[pa.Array]) -> list[dict[str, Any]]:
    keys = list(names)
    return [dict(zip(keys, row, strict=True)) for row in zip(*map(_values, arrays), strict=True)]
