"""What a row asks of the roles. One byte says so, from the sequencer to the scorer."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Operations = NDArray[np.uint8]  # of Operation, each with or without MADE_UP

MADE_UP = 0x80  # the event's id is ours, and repeats nothing


class Operation(IntEnum):
    SCORE = 0
    WARM = 1
    FORGET = 2  # its endpoints are mostly one account
    PROBE = 3  # it is scored only to show that the stream works


class Effects(NamedTuple):
    remembered: bool = False  # it enters histories, and moves the stream's time
    scored: bool = False  # its score is published, and may raise an alert
    erases: bool = False  # the records of its nodes
    skipped_as: str | None = None  # what it is counted as, in the place of a score


EFFECTS: dict[int, Effects] = {
    Operation.SCORE: Effects(remembered=True, scored=True),
    Operation.WARM: Effects(remembered=True, skipped_as="warming"),
    Operation.FORGET: Effects(erases=True, skipped_as="erasure"),
    Operation.PROBE: Effects(skipped_as="probe"),
}
SKIPPED_AS = {operation: row.skipped_as for operation, row in EFFECTS.items() if row.skipped_as}

# The table's columns, with a row for every byte: `IS_SCORED[operations]` is a mask.
_BY_BYTE = [EFFECTS.get(byte & ~MADE_UP, Effects()) for byte in range(256)]
IS_REMEMBERED = np.array([row.remembered for row in _BY_BYTE])
IS_SCORED = np.array([row.scored for row in _BY_BYTE])
ERASES = np.array([row.erases for row in _BY_BYTE])
MAY_REPEAT = IS_REMEMBERED & (np.arange(256) < MADE_UP)
