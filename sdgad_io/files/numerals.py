"""Which mark is the decimal one in a column of delimited text."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from sdgad_io.number_spellings import plainly, readings


class MixedMarks(Exception):
    """A cell has the other decimal mark, which puts every `1,234` in its column in doubt."""

    def __init__(self, row: int) -> None:
        self.row = row


class Numerals:
    """Rewrites one column's numbers plainly, once a cell has shown which mark is its decimal one.

    `12,5` and `1,234.5` each show it, and `1,234` does not. Where a page leaves it open, `column`
    gives all the cells. Without such a cell or a `usual` mark, they stay as they are, to be
    refused.
    """

    def __init__(self, usual: str | None, column: Callable[[], Iterable[str]] = tuple) -> None:
        self._usual = usual
        self._column = column
        self._mark: str | None = None

    def plain(self, cells: Sequence[str]) -> Sequence[str]:
        if ":" in cells[0]:  # times of day
            return cells
        text = "".join(cells)
        if self._mark is None and ("," in text or "." in text):
            self._mark = self._find_mark(cells, "," in text)
        if self._mark is None or (self._mark == "." and "," not in text):
            return cells
        plain = [plainly(cell, self._mark) for cell in cells]
        for row, cell in enumerate(cells):
            if plain[row] is None and "," in cell and readings(cell):
                raise MixedMarks(row)
        return [found or cell for found, cell in zip(plain, cells, strict=True)]

    def _find_mark(self, cells: Sequence[str], has_commas: bool) -> str | None:
        # Points alone are the plain spelling. Only a usual comma makes them worth a second reading.
        doubtful = (has_commas or self._usual) and any(map(_is_in_doubt, cells))
        shown = filter(None, map(_decimal_mark, chain(cells, self._column() if doubtful else ())))
        return next(shown, self._usual if has_commas else ".")


def _decimal_mark(cell: str) -> str | None:
    marks = list(readings(cell))
    return marks[0] if len(marks) == 1 else None


def _is_in_doubt(cell: str) -> bool:
    return len(set(readings(cell).values())) > 1
