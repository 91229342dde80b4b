"""JSON Lines, decoded as a topic's plain JSON records are."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from sdgad_io.files.formats.table import MAX_COLUMNS, PAGE_CHARACTERS, PAGE_ROWS, Page
from sdgad_io.files.formats.text import read_blocks
from sdgad_io.values import json_records
from sdgad_io.values.json_records import Record
from sdgad_schemas.errors import UserError

_NAMED_DEPTH = 8


class JsonTable:
    place = "line"

    def __init__(self, path: Path, fields: Collection[str], required: Collection[str]) -> None:
        self._path = path
        self._fields = fields
        # Records may leave a field out, so it is missing only if no record has it.
        names: dict[str, None] = {}
        for _, records in self._parse():
            found = (name for record in records for name in _names(record))
            # Keys that differ from record to record must not pile up.
            names.update((n, None) for n in found if len(names) < MAX_COLUMNS or n in fields)
            if names.keys() >= set(required):
                break
        if not names:
            raise UserError(f"{path} is empty.")
        self.names = list(names)

    def pages(self, whole: bool) -> Iterator[Page]:
        for lines, records in self._parse():
            yield Page(json_records.to_columns(records, self._fields), lines, records)

    def column(self, field: str) -> Iterator[Any]:
        pages = self.pages(whole=False) if self._path.is_file() else ()
        return (value for page in pages for value in page.columns[field])

    def _filled_lines(self) -> Iterator[list[tuple[int, bytes]]]:
        """A page of them at a time, each with its number."""
        page: list[tuple[int, bytes]] = []
        first, characters = 1, 0
        for lines, size in read_blocks(self._path):
            page += [(n, line.encode()) for n, line in enumerate(lines, first) if line.strip()]
            first, characters = first + len(lines), characters + size
            while len(page) >= PAGE_ROWS or (page and characters > PAGE_CHARACTERS):
                yield page[:PAGE_ROWS]
                page, characters = page[PAGE_ROWS:], 0
        if page:
            yield page

    def _parse(self) -> Iterator[tuple[tuple[int, ...], list[Record]]]:
        for numbered in self._filled_lines():
            numbers, texts = zip(*numbered, strict=True)
            records, faults = json_records.parse(texts)
            if faults:
                row = min(faults)
                raise UserError(
                    f"{self._path}, line {numbers[row]}: the record {faults[row].problem}: "
                    f"{texts[row].decode().strip()[:80]!r}. JSON Lines has one object on each line."
                )
            yield numbers, records


def _names(record: Record, depth: int = _NAMED_DEPTH) -> Iterator[str]:
    for key, value in record.items():
        yield key
        if isinstance(value, dict) and depth:
            yield from (f"{key}.{name}" for name in _names(value, depth - 1))
