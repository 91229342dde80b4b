"""What a whole column of times shows that no single value can."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdgad_io.values import parsing
from sdgad_io.values.columns import Column
from sdgad_io.values.times import needs_order, order_shown
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import DateOrder, TimeUnit

# Counts that are really dates from 2000 to 2040, where the unit is the default one.
_DATES_AS_NUMBERS = {
    (36_526, 51_136): "a spreadsheet's day numbers. Format the column as dates, and save it again",
    (20_000_101, 20_400_101): "dates without separators. Write them as in 2026-03-04",
}


class DateOrders:
    """Day first or month first: as given, or else as the first date that can tell has it.

    `column` gives all the values, since the date that tells may lie many pages on. An order that
    is only `presumed`, as a bundle's is of another file, stands where no date can tell.
    """

    def __init__(
        self, order: DateOrder | None, presumed: bool, column: Callable[[], Iterable[Any]]
    ) -> None:
        self.order = order
        self._column = column
        self._settled = order is not None and not presumed

    def of(self, cells: Column) -> DateOrder | None:
        first = next((cell for cell in cells if not parsing.is_missing(cell)), None)
        if not self._settled and needs_order(first):
            shown = filter(None, map(order_shown, chain(cells, self._column())))
            self.order, self._settled = next(shown, self.order), True
        return self.order


class Span:
    """Notices numbers that are recent dates in another unit, every one of them.

    A count from a start of the user's own passes through such a stretch, but does not begin in it.
    """

    def __init__(self, unit: TimeUnit) -> None:
        self._unit = unit
        self._low, self._high = parsing.LATEST, parsing.EARLIEST
        self._numeric = True

    def add(self, cells: Column, times: NDArray[np.int64]) -> None:
        self._low, self._high = min(self._low, times.min()), max(self._high, times.max())
        self._numeric = self._numeric and parsing.is_count(cells[0])

    def check(self, where: str) -> None:
        if not self._numeric:
            return
        low, high = (time / parsing.UNITS[self._unit] for time in (self._low, self._high))
        found = f"{where} runs from {low:.0f} to {high:.0f}"
        likely = parsing.likely_unit(low)
        if likely and likely == parsing.likely_unit(high) != self._unit:
            raise UserError(
                f"{found}, which is {parsing.iso_time(int(self._low))[:10]} in --time-unit "
                f"{self._unit}. Give --time-unit {likely}."
            )
        for (first, last), advice in _DATES_AS_NUMBERS.items():
            if self._unit == "s" and first <= low and high < last:
                raise UserError(f"{found}, which in --time-unit s would misread {advice}.")
