"""The chronological split into training, validation and test parts."""

import math
from typing import NamedTuple

from sdgad_schemas.errors import UserError

Split = tuple[float, float, float]


class SplitRanges(NamedTuple):
    """Positions in time order. They count events, labelled or not."""

    training: range
    validation: range
    test: range


def divide(events: int, split: Split) -> SplitRanges:
    if not (min(split) >= 0 and math.isclose(sum(split), 1, abs_tol=1e-6)):
        raise UserError(
            "--split takes three shares that are not negative and add up to 1, such as "
            f"0.7,0.15,0.15; found {','.join(f'{share:g}' for share in split)}."
        )
    first, second = (min(round(events * sum(split[:parts])), events) for parts in (1, 2))
    return SplitRanges(range(first), range(first, second), range(second, events))
