"""What a repeat is: an event with the id, payer and payee of one within the repeat window.

The window runs from the first copy, so an id that is used again and again is new each time that
it has passed.
"""

from typing import NamedTuple

import numpy as np

from sdgad_core.arrays import Ints, Mask
from sdgad_core.compiling import compiled
from sdgad_core.events.batch import pairs

NONE = -1


class Copies(NamedTuple):
    """For each row, two earlier ones; `NONE` where it is no repeat."""

    first: Ints
    previous: Ints


def find_copies(ids: Ints, ends: Ints, times: Ints, window: int, made_up: Mask) -> Copies:
    """The rows are in their order of arrival, and `ends` are the `pairs` of their endpoints.

    One whose id is `made_up` repeats nothing.
    """
    return Copies(
        *_link(pairs(ends, ids).argsort(kind="stable"), ids, ends, times, window, made_up)
    )


@compiled
def _link(
    order: Ints, ids: Ints, ends: Ints, times: Ints, window: int, made_up: Mask
) -> tuple[Ints, Ints]:
    firsts, previous = np.full(len(ids), NONE), np.full(len(ids), NONE)
    first = last = NONE
    for row in order:
        alike = first != NONE and ids[row] == ids[first] and ends[row] == ends[first]
        if alike and not made_up[row] and abs(times[row] - times[first]) <= window:
            firsts[row], previous[row], last = first, last, row
        elif not alike or times[row] > times[first]:
            first = last = row
    return firsts, previous
