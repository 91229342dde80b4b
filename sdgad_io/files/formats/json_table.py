"""Reads and writes JSON Lines. They are decoded as a topic's plain JSON records are."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import msgspec
import pyarrow as pa

from sdgad_io.files.formats.table import (
    MAX_COLUMNS,
    PAGE_CHARACTERS,
    PAGE_ROWS,
    EmptyTable,
    Output,
    Page,
    ReadOptions,
    Table,
    excerpt,
)
from sdgad_io.files.formats.text import read_blocks
from sdgad_io.values import json_records
from sdgad_io.values.json_records import Record
from sdgad_schemas.errors import UserError

_NAMED_DEPTH = 8

Lines = list[tuple[int, bytes]]  # a page of them, each with its number


class JsonTable(Table[Path]):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        pages = _filled_lines(path)
        names: dict[str, None] = {}
        spool = None
        # Records may leave a field out, so it is missing only if no record has it.
        for lines in pages:
            _, records = _parse(path, lines)
            found = (name for record in records for name in _names(record))
            # Keys that differ from record to record must not pile up.
            names.update(
                (n, None) for n in found if len(names) < MAX_COLUMNS or n in options.fields
            )
            if not path.is_file():  # a pipe cannot be read again
                spool = _spool(path, lines, spool)
            if names.keys() >= set(options.sought):
                break
        if not names:
            raise EmptyTable(f"{path} is empty.")
        self.names = list(names)
        self._pages = chain(_unspool(spool), pages) if spool else _filled_lines(path)

    def pages(self, whole: bool) -> Iterator[Page]:
        for lines in self._pages:
            numbers, records = _parse(self.origin, lines)
            yield Page(json_records.to_columns(records, self.options.fields), numbers, records)


def write_json(schema: pa.Schema, batches: Iterable[pa.RecordBatch], output: Output) -> None:
    for batch in batches:
        for start in range(0, len(batch), PAGE_ROWS):
            rows = batch.slice(start, PAGE_ROWS).to_pylist()
            output.write(msgspec.json.Encoder().encode_lines(rows))


def _parse(path: Path, lines: Lines) -> tuple[tuple[int, ...], list[Record]]:
    numbers, texts = zip(*lines, strict=True)
    records, faults = json_records.parse(texts)
    if faults:
        row = min(faults)
        raise UserError(
            f"{path}, line {numbers[row]}: the record {faults[row].problem}: "
            f"{excerpt(texts[row].decode().strip())!r}. JSON Lines has one object on each line."
        )
    return numbers, records


def _spool(path: Path, lines: Lines, spool: IO[bytes] | None) -> IO[bytes]:
    try:
        spool = spool or TemporaryFile()  # noqa: SIM115 (`_unspool` closes it)
        pickle.dump(lines, spool)
        spool.flush()
    except OSError as error:
        raise UserError(f"Cannot keep a copy of {path}: {error.strerror}. Set TMPDIR.") from error
    return spool


def _unspool(spool: IO[bytes]) -> Iterator[Lines]:
    with spool:
        end = spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            yield pickle.load(spool)


def _filled_lines(path: Path) -> Iterator[Lines]:
    page: Lines = []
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
