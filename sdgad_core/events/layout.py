"""The rows that every stage passes on, as NumPy record types.

Ids, accounts and categories are stable 64-bit hashes; times are microseconds since 1970.
A missing number is NaN and a missing category is 0. The types are packed and little-endian,
because their bytes are what frames and RocksDB hold.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from math import inf

import numpy as np
from numpy.typing import NDArray

from sdgad_core.errors import ModelError

Records = NDArray[np.void]

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR

# An interaction of age a counts exp(-a / horizon). The last horizon makes a plain count.
HORIZONS = (300 * SECOND, HOUR, DAY, 7 * DAY, 30 * DAY, inf)
USUAL_HORIZON = 30 * DAY
REPEAT_WINDOW = 7 * DAY

INCOMING, OUTGOING = 0, 1
SRC, DST = 0, 1


class Repeat(IntEnum):
    """Whether an event is one, and how its features compare with those of the copy before it."""

    NONE = 0
    SAME = 1
    CHANGED = 2


@dataclass(frozen=True)
class Layout:
    """The stored features, by name, and L: how many interactions a context may hold."""

    numeric: tuple[str, ...]
    categorical: tuple[str, ...]
    history: int
    expiry: int | None = None  # an account that is idle for longer starts anew
    repeat_window: int = REPEAT_WINDOW

    @property
    def roles(self) -> tuple[str, ...]:
        """The parts that nodes play in an event, as its fields. `SRC` and `DST` are places here.

        The state and the frames take any number. Inputs and reasons read only those two.
        """
        return ("src", "dst")

    @property
    def id_lifetime(self) -> int:
        """How long a payment's id is remembered, which is no longer than its accounts are."""
        return min(self.repeat_window, self.expiry or self.repeat_window)

    def check_holds(self, wanted: "Layout") -> None:
        """Refuses a model's layout that needs more than is stored under this one."""
        if wanted.history > self.history:
            raise ModelError(
                f"The model needs a --history of {wanted.history} interactions per account, but "
                f"only {self.history} are kept."
            )
        for kind, names, stored in (
            ("numeric", wanted.numeric, self.numeric),
            ("categorical", wanted.categorical, self.categorical),
        ):
            if missing := [name for name in names if name not in stored]:
                raise ModelError(
                    f"The model needs the {kind} feature {missing[0]!r}, but the stored {kind} "
                    f"features are: {', '.join(stored) or 'none'}."
                )

    def places_of(self, wanted: "Layout") -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The columns here of a model's numeric features, and of its categorical ones."""
        self.check_holds(wanted)
        return (
            np.array([self.numeric.index(name) for name in wanted.numeric], np.intp),
            np.array([self.categorical.index(name) for name in wanted.categorical], np.intp),
        )

    @cached_property
    def event(self) -> np.dtype[np.void]:
        """One interaction."""
        return np.dtype(
            [
                ("id", "<i8"),
                *((role, "<i8") for role in self.roles),
                ("time", "<i8"),
                ("numeric", "<f8", (len(self.numeric),)),
                ("categorical", "<i8", (len(self.categorical),)),
            ]
        )

    @cached_property
    def entry(self) -> np.dtype[np.void]:
        """An interaction as one of its endpoints remembers it."""
        return np.dtype(
            [
                ("id", "<i8"),
                ("peer", "<i8"),
                ("time", "<i8"),
                ("outgoing", "?"),
                ("numeric", "<f4", (len(self.numeric),)),
                ("categorical", "<i8", (len(self.categorical),)),
            ]
        )

    @cached_property
    def context(self) -> np.dtype[np.void]:
        """What one endpoint knew strictly before an event's time.

        Its last interactions are `entries[stop - size : stop]`, oldest first, in an array that
        neighboring contexts share. `mean` and `spread` describe asinh of each number, over the
        endpoint's interactions in the event's direction; they are NaN where it has none.
        """
        return np.dtype(
            [
                ("stop", "<i4"),
                ("size", "<i4"),
                ("late", "?"),
                ("repeat", "u1"),  # a changed one's context is without its first copy
                ("first_seen", "<i8"),  # the event's own time, for a new account
                ("counts", "<f4", (2, len(HORIZONS))),  # [INCOMING | OUTGOING, horizon]
                ("mean", "<f8", (len(self.numeric),)),
                ("spread", "<f4", (len(self.numeric),)),
            ]
        )
