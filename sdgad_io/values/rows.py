"""Events beside the text that their hashes stand for."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.layout import Records

Objects = NDArray[np.object_]


class Operation(IntEnum):
    """What an event asks of the roles."""

    SCORE = 0
    WARM = 1  # it enters histories, and is not scored
    FORGET = 2  # it is no interaction: it erases its endpoints, which are mostly one account
    PROBE = 3  # it is scored, only to show that the stream works, and leaves no trace


# Added to an event's kind on its way to the neighborhoods: its id is ours, and repeats nothing.
MADE_UP = 0x80


@dataclass(frozen=True)
class Rows:
    events: Records  # [N] of Layout.event
    ids: Objects  # [N] of str
    endpoints: Objects  # [N, 2] of str
    categories: Objects  # [N, C] of str, empty where missing
    passthrough: Objects  # [N] of bytes: a JSON object
    kinds: NDArray[np.uint8]  # [N] of Kind

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, rows: NDArray[Any]) -> "Rows":
        """The rows at these positions."""
        return Rows(*(column.take(rows, axis=0) for column in vars(self).values()))
