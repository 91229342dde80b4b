"""JSON Lines, decoded as a topic's plain JSON records are."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec
import pyarrow as pa

from sdgad_io.files.formats.table import (
    MAX_COLUMNS,
    PAGE_CHARACTERS,
    PAGE_ROWS,
    Output,
    Page,
    ReadOptions,
    Table,
)
from sdgad_io.files.formats.text import read_blocks
from sdgad_io.values import json_records
from sdgad_io.values.json_records import Record
from sdgad_schemas.errors import UserError

_NAMED_DEPTH = 8


class JsonTable(Table[Path]):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        pages = _parse(path)
        names: dict[str, None] = {}
        scanned = []
        # Records may leave a field out, so it is missing only if no record has it.
        for lines, records in pages:
            found = (name for record in records for name in _names(record))
            # Keys that differ from record to record must not pile up.
            names.update(
                (n, None) for n in found if len(names) < MAX_COLUMNS or n in options.fields
            )
            if not path.is_file():  # a pipe cannot be read again
                scanned.append((lines, records))
            if names.keys() >= set(options.sought):
                break
        if not names:
            raise UserError(f"{path} is empty.")
        self.names = list(names)
        self._parsed = chain(scanned, pages) if scanned else _parse(path)

    def pages(self, whole: bool) -> Iterator[Page]:
        for lines, records in self._parsed:
            yield Page(json_records.to_columns(records, self.options.fields), lines, records)


def write_json(schema: pa.Schema, batches: Iterable[pa.RecordBatch], output: Output) -> None:
    for batch in batches:
        output.write(msgspec.json.Encoder().encode_lines(batch.to_pylist()))


def _parse(path: Path) -> Iterator[tuple[tuple[int, ...], list[Record]]]:
    for numbered in _filled_lines(path):
        numbers, texts = zip(*numbered, strict=True)
        records, faults = json_records.parse(texts)
        if faults:
            row = min(faults)
            raise UserError(
                f"{path}, line {numbers[row]}: the record {faults[row].problem}: "
                f"{texts[row].decode().strip()[:80]!r}. JSON Lines has one object on each line."
            )
        yield numbers, records


def _filled_lines(path: Path) -> Iterator[list[tuple[int, bytes]]]:
    """A page of them at a time, each with its number."""
    page: list[tuple[int, bytes]] = []
    first, characters = 1, 0
    for lines, size in read_blocks(path):
        page += [(n, line.encode()) for n, line in enumerate(lines, first) if line.strip()]
        first, characters = first + len(lines), characters + size
        while len(page) >= PAGE_ROWS or (page and characters > PAGE_CHARACTERS):
            yield page[:PAGE_ROWS]
            page, characters = page[PAGE_ROWS:], 0
    if page:
        yield page


def _names(record: Record, depth: int = _NAMED_DEPTH) -> Iterator[str]:
    for key, value in record.items():
        yield key
        if isinstance(value, dict) and depth:
            yield from (f"{key}.{name}" for name in _names(value, depth - 1))
