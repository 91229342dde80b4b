"""Parquet, and Arrow tables in memory. Each value becomes what JSON would hold for it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sdgad_io.files.formats.parquet_sizes import batch_rows
from sdgad_io.files.formats.table import PAGE_ROWS, Page, respell
from sdgad_schemas.errors import UserError

_BUFFER_BYTES = 1 << 20
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class InMemory:
    """A table that stands where a file's path would, under the name that messages give it."""

    name: str
    table: pa.Table

    def __str__(self) -> str:
        return self.name


class _ArrowTable(ABC):
    place: str
    _first_place: int

    def __init__(self, name: str, schema: pa.Schema, fields: Collection[str]) -> None:
        self._fields = fields
        roots = [field.partition(".")[0] for field in fields]
        self._spelling = dict(
            zip(schema.names, respell(name, schema.names, [*fields, *roots]), strict=True)
        )
        empty = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema)
        self.names = list(self._flatten(empty))

    def pages(self, whole: bool) -> Iterator[Page]:
        wanted = [
            stored
            for stored, name in self._spelling.items()
            if whole or any(f"{field}.".startswith(f"{name}.") for field in self._fields)
        ]
        first = self._first_place
        with self._batches(wanted) as batches:
            for batch in filter(len, batches):
                arrays = self._flatten(batch)
                columns = {f: _values(arrays[f]) for f in self._fields if f in arrays}
                records = _objects(self._spelling.values(), batch.columns) if whole else []
                yield Page(dict(columns), range(first, first + len(batch)), records)
                first += len(batch)

    def column(self, field: str) -> Iterator[Any]:
        return (value for page in self.pages(whole=False) for value in page.columns[field])

    @abstractmethod
    def _batches(self, columns: list[str]) -> AbstractContextManager[Iterable[pa.RecordBatch]]: ...

    def _flatten(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        names = [self._spelling[stored] for stored in batch.schema.names]
        return _with_members(dict(zip(names, batch.columns, strict=True)))


class MemoryTable(_ArrowTable):
    place, _first_place = "position", 0

    def __init__(self, origin: InMemory, fields: Collection[str]) -> None:
        self._table = origin.table
        super().__init__(origin.name, origin.table.schema, fields)

    @contextmanager
    def _batches(self, columns: list[str]) -> Iterator[Iterable[pa.RecordBatch]]:
        yield self._table.select(columns).to_batches(PAGE_ROWS)


class ParquetTable(_ArrowTable):
    place, _first_place = "row", 1

    def __init__(self, path: Path, fields: Collection[str]) -> None:
        self._path = path
        with self._open() as file:
            super().__init__(str(path), file.schema_arrow, fields)

    @contextmanager
    def _batches(self, columns: list[str]) -> Iterator[Iterable[pa.RecordBatch]]:
        with self._open() as file:
            rows = batch_rows(self._path, file.metadata, columns)
            yield file.iter_batches(rows, columns=columns, use_threads=False)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with self._path.open("rb") as stream:
                yield pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (OSError, ValueError, OverflowError, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
            raise UserError(f"Cannot read {self._path} as Parquet: {cause}.") from error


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
