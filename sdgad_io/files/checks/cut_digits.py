"""Long times and ids that a spreadsheet has saved as it shows them: `1.70409E+12`."""

import re
from collections.abc import Iterable, Mapping

from sdgad_io.values.columns import Column, Fault

_SAMPLE = 100  # cells of each page
_PROBLEM = (
    "has lost its last digits, as long numbers do in a spreadsheet; export it again, with the "
    "column as text"
)
# At most seven digits of nine or more. Java's `1.7040672E9`, a midnight, has eight and is exact.
_is_cut = re.compile(r"\s*\d([.,]\d{1,6})?[eE]\+?(0?[89]|[1-9]\d)\s*").fullmatch


def cut_digits(columns: Mapping[str, Column], fields: Iterable[str]) -> dict[int, Fault]:
    """Most of a column must be so: R writes a round number as `1.7e+09`, and loses nothing."""
    for field in fields:
        cells = {row: cell for row, cell in enumerate(columns[field][:_SAMPLE]) if cell}
        cut = [row for row, cell in cells.items() if isinstance(cell, str) and _is_cut(cell)]
        if len(cut) > len(cells) / 2:
            return {cut[0]: Fault("bad_number", field, _PROBLEM)}
    return {}
