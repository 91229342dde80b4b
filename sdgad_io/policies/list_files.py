"""A list's own file: a value on each line, as an editor or a spreadsheet saves them."""

import csv
import re
from pathlib import Path

from sdgad_io.files.formats.table import excerpt
from sdgad_io.files.formats.text import read_blocks
from sdgad_io.policies.lists import check_size, cleaned
from sdgad_schemas.errors import UserError

_SEPARATORS = ",;\t"
_NEEDS_CARE = re.compile(r'[,;\t"#\ufeff]|\dE\+')
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d+")


def read_values(path: Path) -> set[str]:
    """A line that starts with `# ` is a comment."""
    values: set[str] = set()
    count = characters = 0
    for lines, size in read_blocks(path):
        if _NEEDS_CARE.search("".join(lines)):
            lines = [_value(line, f"{path}, line {n}") for n, line in enumerate(lines, count + 1)]
        values |= cleaned(lines)
        count, characters = count + len(lines), characters + size
        check_size(len(values), characters)
    return values


def as_line(value: str) -> str:
    """What `read_values` reads back as this value."""
    return '"{}"\n'.format(value.replace('"', '""')) if _NEEDS_CARE.search(value) else f"{value}\n"


def _value(line: str, place: str) -> str:
    line = line.strip().rstrip(_SEPARATORS)
    if line.startswith("# ") or line == "#":
        return ""
    if _ROUNDED.fullmatch(line):
        raise UserError(f"{place}: a spreadsheet has rounded {line}. Save the column as text.")
    try:
        cells = (
            next(csv.reader([line], strict=True)) if line[:1] == '"' else re.split("[,;\t]", line)
        )
    except csv.Error:
        cells = []
    if len(cells) != 1:
        raise UserError(
            f"{place}: {excerpt(line)!r} is not one value. Keep one column, and put a value that "
            "has a comma, a semicolon or a tab in double quotes."
        )
    return cells[0]
