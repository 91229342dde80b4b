"""Each endpoint's past interactions, in the arrays that the compiled loops read.

Events run along the last axis, the reverse of `Batch`. An endpoint axis follows `Layout.roles`.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import float32

from sdgad_core.compiling import compiled
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import SECOND, Layout

# Inside compiled code an element is a number, which NumPy's annotations cannot say.
Ints: TypeAlias = Any
Flags: TypeAlias = Any
Singles: TypeAlias = Any
Doubles: TypeAlias = Any
int64: Any = np.int64

NEVER = 280 * 86_400.0  # seconds: the age of what did not happen, and the most of what did
_LOG_NEVER = np.log(float32(NEVER) + float32(1))


class Spans(NamedTuple):
    """An endpoint's entries are `range(first, stop)`, oldest first.

    Both are unsigned, which spares the compiler a test for negative indices at each of them.
    """

    first: Ints  # [roles, N]
    stop: Ints  # [roles, N]
    now: Ints  # [N]
    time: Ints  # [E]


class Entries:
    """A batch's E entries. What depends on one alone is computed once, for all its windows."""

    def __init__(self, batch: Batch, numeric: Ints, categorical: Ints) -> None:
        """`numeric` and `categorical` are the places of the model's features in the records."""
        records = batch.entries if len(batch.entries) else np.zeros(1, batch.entries.dtype)
        self.places = {"numeric": numeric, "categorical": categorical}
        # A record's fields are strided and unaligned; the copies are neither.
        self.time, self.peer = records["time"].copy(), records["peer"].copy()
        self.outgoing = records["outgoing"].copy()
        self.numeric = records["numeric"].T.take(numeric, axis=0)  # [F, E]
        self.categorical = records["categorical"].T.take(categorical, axis=0)  # [C, E]
        self.gaps = seconds(self.time[1:] - self.time[:-1])  # from each entry to the next
        self.log_gaps = np.log(self.gaps + 1)
        self.standardised = np.full(self.numeric.shape, np.nan, float32)  # as they are needed


class EventBlock:
    """N events of a batch, with windows of at most the model's L entries."""

    def __init__(self, layout: Layout, batch: Batch, rows: slice, entries: Entries) -> None:
        self.events, self.contexts, self.entries = batch.events[rows], batch.contexts[rows], entries
        self.nodes = np.array([self.events[role] for role in layout.roles])
        self._length = layout.history
        stop = self.contexts["stop"].T.astype(np.uint32, "C")
        first = stop - np.minimum(self.contexts["size"].T, layout.history).astype(np.uint32)
        self.windows = Spans(first, stop, self.events["time"].copy(), entries.time)

    @classmethod
    def split(
        cls, batch: Batch, size: int, layout: Layout, places: tuple[Ints, Ints]
    ) -> Iterator["EventBlock"]:
        entries = Entries(batch, *places)
        for start in range(0, len(batch), size):
            yield cls(layout, batch, slice(start, start + size), entries)

    def features(self, kind: str, field: Any) -> Any:
        """From a field with an item for each stored feature of this kind, to [the model's, ...]."""
        return field.T.take(self.entries.places[kind], axis=0)

    def past(self, column: Any) -> Any:
        """From [..., E] to [..., L, roles, N], newest last. Arbitrary entries pad it in front."""
        return column.take(self._places, axis=-1, mode="clip")

    @cached_property
    def present(self) -> Flags:
        """[L, roles, N]: which entries are real."""
        return self._places >= self.windows.first

    @cached_property
    def ages(self) -> Ints:
        """[L, roles, N], in microseconds: as float32, a time of today is good to two minutes."""
        return self.windows.now - self.past(self.entries.time)

    @cached_property
    def _places(self) -> Ints:
        return self.windows.stop - np.arange(self._length, 0, -1)[:, None, None]


def seconds(microseconds: Ints) -> Singles:
    return microseconds.astype(float32).clip(0, np.inf) / float32(SECOND)


@compiled
def age(microseconds: int) -> float32:
    return min(max(float32(microseconds), float32(0)) / float32(SECOND), float32(NEVER))


@compiled
def log1p(value: float | float32) -> float32:
    return float32(np.log(float32(value) + float32(1)))


@compiled
def since(now: int, time: Ints, entry: int) -> float32:
    """The log age of an entry, where -1 stands for none."""
    return _LOG_NEVER if entry < 0 else log1p(age(now - time[entry]))
