"""Where a delimited file's table starts, and how its cells are separated and quoted.

The `csv` module finds the delimiter. The rules here are those that it lacks.
"""

import csv
import re
from collections.abc import Collection
from itertools import chain
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from schemas.errors import UserError
from schemas.settings import FileSettings
from sdgad_io.files.table import MAX_COLUMNS, loosely

_DELIMITERS = "\t;|,"
_TAB_NAMES = ("\\t", "tab")
_SNIFFED_CHARACTERS = 4096
_QUOTED = re.compile(r'"[^"]*"')

Cells = list[str]


class Dialect(NamedTuple):
    skip: int  # lines of titles and empty rows
    delimiter: str
    quote: str


def find_dialect(
    path: Path, head: list[str], settings: FileSettings, fields: Collection[str]
) -> Dialect:
    """From the file's first lines."""
    given = _given_delimiter(settings)
    wanted = set(map(loosely, fields))
    # The sniffer would split a lone column's name, such as `payment id`, at its space.
    delimiters = [given or ("," if _name(line) in wanted else _sniff(line)) for line in head]
    rows = list(map(_split, head, delimiters))
    filled = list(map(any, rows))
    if not any(filled):
        raise UserError(f"{path} is empty.")
    if head[0].startswith('{"'):
        raise UserError(f"{path} holds JSON, not CSV. End its name with .jsonl.")

    skip = filled.index(True) if settings.columns else _header(rows, wanted)
    rows = [_split(line, delimiters[skip]) for line in head]
    for line, row in enumerate(rows[:skip], 1):
        if _is_data(row, width=len(rows[skip])):
            raise UserError(
                f"{path}, line {line}: a row stands above the header, which is on line "
                f"{skip + 1}. Move the header to the top."
            )
    return Dialect(skip, delimiters[skip], "'" if _single_quoted(rows[skip:]) else '"')


def _given_delimiter(settings: FileSettings) -> str | None:
    delimiter = "\t" if settings.delimiter in _TAB_NAMES else settings.delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in "\"'\r\n"):
        raise UserError(f"--delimiter takes one character, or tab; found {delimiter!r}.")
    return delimiter


def _sniff(line: str) -> str:
    """From one line, so that a bad row further down cannot change how the others are read."""
    # Without its quotes, since the sniffer takes the space in `a, "b"` for the delimiter.
    sample = _QUOTED.sub("x", line[:_SNIFFED_CHARACTERS]).replace("'", "").strip(" \r\n")
    sniffer = csv.Sniffer()
    sniffer.preferred = [*sorted(_DELIMITERS, key=sample.count, reverse=True), " "]
    try:
        return sniffer.sniff(sample, _DELIMITERS + " ").delimiter
    except csv.Error:  # a single cell
        return ","


def _split(line: str, delimiter: str) -> Cells:
    """Roughly, with quotes left in: enough to tell a header from a title."""
    return [cell.strip() for cell in line.split(delimiter, MAX_COLUMNS)]


def _name(cell: str) -> str:
    return loosely(cell.strip().strip("\"'"))


def _header(rows: list[Cells], wanted: set[str]) -> int:
    """The first row that names the most fields."""
    named = [len(wanted.intersection(map(_name, row))) for row in rows]
    if max(named) > 1:
        return named.index(max(named))
    # A title may hold one name by chance, so only a row of the usual width will do.
    width = mode(len(row) for row in rows if any(row))
    usual = (place for place, row in enumerate(rows) if len(row) == width and any(row))
    return max(usual, key=named.__getitem__)


def _is_data(row: Cells, width: int) -> bool:
    """Titles fill few cells, even where a spreadsheet has padded them to the table's width."""
    return len(row) == width and sum(cell not in ("", '""') for cell in row) >= max(3, width / 2)


def _single_quoted(rows: list[Cells]) -> bool:
    """In any other file a single quote is an apostrophe, and must not join two rows into one."""
    ends = {cell[0] + cell[-1] for cell in chain(*rows) if len(cell) > 1}
    return "''" in ends and not any(pair.startswith('"') for pair in ends)
