"""Codes that a spreadsheet has saved as it shows large numbers: `5,411`."""

import re

from sdgad_io.values.columns import Column

_SAMPLE = 100  # cells
_is_marked = re.compile(r"\s*[1-9]\d{0,2}([,.'\s]\d{3})+\s*").fullmatch


def marked_code(column: Column) -> str | None:
    """An example, if most are so. It is never mended: `1.125` may be a rate, and `5,000` a tier."""
    cells = [cell for cell in column[:_SAMPLE] if cell]
    marked = [cell for cell in cells if isinstance(cell, str) and _is_marked(cell)]
    return marked[0] if len(marked) > len(cells) / 2 else None
