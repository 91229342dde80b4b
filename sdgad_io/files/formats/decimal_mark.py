"""Which mark is the decimal one in a column of delimited text."""

from collections.abc import Callable, Iterable, Sequence

from sdgad_io.values.numbers import plainly, readings

_MIXED = "has another decimal mark than the rest of its column"
_POINT_IN_DOUBT = (
    "has a point that may mark thousands or decimals; save the column without thousands marks, "
    "as in 1234, or with a fourth decimal, as in 1.2340"
)


class UnclearMark(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


class DecimalMark:
    """Rewrites one column's numbers plainly, once a cell has shown which mark is its decimal one.

    `12,5` and `1,234.5` each show it, and `1,234` does not. Where a page leaves it open, `column`
    gives all the cells. Without such a cell or a `usual` mark, they stay as they are, to be
    refused. `1.234` has a decimal point, unless the file gives cause to doubt it: a `usual` comma,
    or a decimal comma in the cells `beside` the column.
    """

    def __init__(self, usual: str | None, column: Callable[[], Iterable[str]] = tuple) -> None:
        self._usual = usual
        self._column = column
        self._mark: str | None = None

    def plain(self, cells: Sequence[str], beside: Iterable[str] = ()) -> Sequence[str]:
        if ":" in cells[0]:  # times of day
            return cells
        text = "".join(cells)
        if self._mark is None and ("," in text or "." in text):
            self._mark = self._find_mark(cells, beside)
        if self._mark is None or (self._mark == "." and "," not in text):
            return cells
        plain = [plainly(cell, self._mark) for cell in cells]
        for row, cell in enumerate(cells):
            if plain[row] is None and "," in cell and readings(cell):
                raise UnclearMark(row, _MIXED)
        return [found or cell for found, cell in zip(plain, cells, strict=True)]

    def _find_mark(self, cells: Sequence[str], beside: Iterable[str]) -> str | None:
        if shown := _first_shown(cells):
            return shown
        doubtful = [row for row, cell in enumerate(cells) if _is_in_doubt(cell)]
        if not doubtful:
            return None
        if any("," in cells[row] for row in doubtful):
            return _first_shown(self._column()) or self._usual
        # Points alone are the plain spelling. Only decimal commas make them worth a second reading.
        if not self._usual and "," not in (_decimal_mark(cell) for cell in beside if "," in cell):
            return "."
        if shown := _first_shown(self._column()):
            return shown
        raise UnclearMark(doubtful[0], _POINT_IN_DOUBT)


def _first_shown(cells: Iterable[str]) -> str | None:
    return next(filter(None, map(_decimal_mark, cells)), None)


def _decimal_mark(cell: str) -> str | None:
    marks = list(readings(cell))
    return marks[0] if len(marks) == 1 else None


def _is_in_doubt(cell: str) -> bool:
    return len(set(readings(cell).values())) > 1
