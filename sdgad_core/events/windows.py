"""What a policy asks of the state: a measure of a node's events in `[t - over, t)`."""

from enum import IntEnum
from typing import NamedTuple

MOST_COMPARED = 64  # a count of distinct values or of reports is exact up to this...
CAP = MOST_COMPARED + 1  # ...because it stops here


class Measure(IntEnum):
    COUNT = 0
    SUM = 1  # of a numeric feature
    DISTINCT_PEERS = 2  # a payer's payees, or the payers of a payee or an entity
    DISTINCT_CATEGORIES = 3  # of a categorical feature
    DISTINCT_NODES = 4  # in any other role, of which a history keeps no trace
    REPORTS = 5  # the frauds that became known

    @property
    def is_capped(self) -> bool:
        return self > Measure.SUM


class Window(NamedTuple):
    """It names roles and features by their places in a layout, which never change."""

    role: int
    over: int  # microseconds
    measure: Measure
    field: int = 0
