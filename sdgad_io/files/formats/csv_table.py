"""Delimited text, row by row, with every cell as text and every line accounted for."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

from sdgad_io.files.formats.csv_dialect import find_dialect
from sdgad_io.files.formats.numerals import Numerals, UnclearMark
from sdgad_io.files.formats.table import MAX_ROW, PAGE_CHARACTERS, PAGE_ROWS, Page, respell
from sdgad_io.files.formats.text import read_blocks
from sdgad_io.values.columns import Column
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.inputs import FileSettings

_LINE_BREAK = re.compile(r"[\r\n]")
_SHOWN_CHARACTERS = 200


class CsvTable:
    place = "line"

    def __init__(
        self, path: Path, settings: FileSettings, fields: Collection[str], numbers: Collection[str]
    ) -> None:
        self._path = path
        self._settings = settings
        self._fields = fields
        self._characters = 0  # read so far
        self._line = 0  # on which the row that is being split starts; 0 until splitting begins
        self._named = 0  # columns up to the last that has a name; 0 until the header is read
        lines = chain.from_iterable(self._blocks())
        skip, delimiter, quote, table = find_dialect(path, lines, settings, fields)
        self._reader = csv.reader(
            table,
            delimiter=delimiter,
            quotechar=quote,
            skipinitialspace=True,
            strict=True,
        )
        self._rows = self._numbered_rows(first=skip + 1)
        header = settings.columns or next(self._rows, (0, []))[1]
        self.names = respell(path, header, fields)
        self._named = len(_without_empty_end(header))
        # Spreadsheets separate by semicolons just where the comma is the decimal mark.
        usual_mark = "," if delimiter == ";" else None
        self._numerals = {f: Numerals(usual_mark, partial(self.column, f)) for f in numbers}

    def pages(self, whole: bool) -> Iterator[Page]:
        width = len(self.names)
        kept = {name: at for at, name in enumerate(self.names) if whole or name in self._fields}
        height = min(PAGE_ROWS, PAGE_CHARACTERS // max(width, 1))  # short rows are padded
        while True:
            # One flat list: a list for each row would keep the garbage collector busy.
            lines, cells = [], []
            full = self._characters + PAGE_CHARACTERS
            for line, row in islice(self._rows, height):
                lines.append(line)
                cells += row if len(row) == width else self._fit(line, row)
                if self._characters > full:
                    break
            if not lines:
                return
            columns: dict[str, Column] = {name: cells[at::width] for name, at in kept.items()}
            for field in self._numerals.keys() & columns.keys():
                columns[field] = self._plain(field, columns[field], lines, cells)
            rows = zip(*columns.values(), strict=True) if whole else ()
            yield Page(columns, lines, [dict(zip(columns, row, strict=True)) for row in rows])

    def column(self, field: str) -> Iterator[str]:
        if self._path.is_file():  # a second reader would take a pipe's rows from the first
            for page in CsvTable(self._path, self._settings, self._fields, ()).pages(whole=False):
                yield from page.columns[field]

    def _plain(self, field: str, cells: Column, lines: list[int], page: list[str]) -> Column:
        try:
            return self._numerals[field].plain(cells, page)
        except UnclearMark as unclear:
            raise UserError(
                f"{self._path}, line {lines[unclear.row]}: {field} {unclear.problem}. "
                f"Found {cells[unclear.row][:_SHOWN_CHARACTERS]!r}."
            ) from None

    def _blocks(self) -> Iterator[list[str]]:
        """Quotes can join any number of short lines into one row, so that has a limit too."""
        unfinished = 0
        for lines, size in read_blocks(self._path):
            self._characters += size
            line = self._line
            yield lines
            unfinished = unfinished + size if 0 < line == self._line else 0
            if unfinished > MAX_ROW:
                raise UserError(
                    f"{self._path}, line {line}: the row is longer than {MAX_ROW:,} characters."
                )

    def _numbered_rows(self, first: int) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with the line on which it starts."""
        reader, self._line = self._reader, first
        try:
            for row in reader:
                following = first + reader.line_num
                if following > self._line + 1:
                    self._refuse_joined(row, last=following - 1)
                if row and (row[0].strip() or "".join(row).strip()):
                    yield self._line, row
                self._line = following
        except csv.Error as error:
            raise UserError(
                f"{self._path}, line {self._line}: the row cannot be split into cells ({error}). "
                "Is a quote left open, or the file cut short?"
            ) from error

    def _refuse_joined(self, row: list[str], last: int) -> None:
        """Where nothing is quoted, `"big order` and a later `pipe 12"` enclose the rows between."""
        delimiter, quote = self._reader.dialect.delimiter, self._reader.dialect.quotechar
        # A delimiter inside any other cell is rightly quoted, and must not count.
        cells = (cell if _LINE_BREAK.search(cell) else cell and "x" for cell in row)
        lines = _LINE_BREAK.split(delimiter.join(cells))
        ends = (line.split(delimiter.strip(" ") or None) for line in (lines[0], lines[-1]))
        least = self._named or len(row)
        if all(len(end) >= least and len(_without_empty_end(end)) <= len(row) for end in ends):
            raise UserError(
                f"{self._path}, line {self._line}: a quote ({quote}) joins this line and those up "
                f"to line {last} into one row, though they look like rows of their own. Remove "
                "the quote or, if they are one row, its line breaks."
            )

    def _fit(self, line: int, row: list[str]) -> list[str]:
        """Stray delimiters at the end of the header or of a row add no cells."""
        width = len(self.names)
        if len(row) < self._named or len(_without_empty_end(row)) > width:
            found = self._reader.dialect.delimiter.join(row)
            raise UserError(
                f"{self._path}, line {line}: expected {width} cells, found {len(row)}: "
                f"{found[:_SHOWN_CHARACTERS]!r}."
            )
        return (row + [""] * width)[:width]


def _without_empty_end(row: Sequence[str]) -> Sequence[str]:
    return row[: max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)]
