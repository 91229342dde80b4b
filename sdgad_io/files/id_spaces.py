"""Whether payer 17 is payee 17, where both are numbers and the user has not said.

People pay each other back. A customer and a terminal that merely share a number do so only by
chance. And two tables that are each numbered from the start end at different numbers.
"""

from collections.abc import Iterator
from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sdgad_core.events.layout import DST, NO_NODE, Records
from sdgad_io.datasets.source import EventChunk, EventSource
from sdgad_io.values.hashing import Hashing, hash_words
from sdgad_io.values.rows import Objects

_SAMPLE = 1_000_000  # events
_FEWEST_SHARED = 20
_NUMBER = r"^(0|[1-9][0-9]{0,17})(\.0)?$"


class IdSpaces(Enum):
    ONE = auto()  # or so few ids are on both sides that it does not matter
    TWO = auto()
    IN_DOUBT = auto()


class IdSpaceDetector:
    """Gathers a file's payers and payees, for as long as they are all numbers."""

    def __init__(self) -> None:
        self._sample: list[NDArray[np.int64]] = []
        self._room = _SAMPLE
        self._numbered = True
        self.highest = np.zeros(2, np.int64)  # of all payers, and of all payees

    def add(self, endpoints: Objects) -> None:
        if not (self._numbered and len(endpoints := endpoints[endpoints[:, DST] != ""])):
            return
        words = pa.array(endpoints.ravel(), pa.string())
        self._numbered = pc.all(pc.match_substring_regex(words, _NUMBER)).as_py()
        if self._numbered:
            whole = pc.replace_substring(words, ".0", "")
            numbers = whole.cast(pa.int64()).to_numpy().reshape(-1, 2)
            self.highest = np.maximum(self.highest, numbers.max(axis=0))
            self._sample.append(numbers[: self._room].copy())
            self._room -= len(self._sample[-1])

    def spaces(self) -> IdSpaces:
        if not (self._numbered and self._sample):
            return IdSpaces.ONE
        numbers = np.concatenate(self._sample)
        sides = np.unique(numbers[:, 0]), np.unique(numbers[:, 1])
        if len(np.intersect1d(*sides)) < _FEWEST_SHARED or _pay_back(numbers):
            return IdSpaces.ONE
        counted = all(2 * len(ids) > top for ids, top in zip(sides, self.highest, strict=True))
        unequal = self.highest.max() >= 1.5 * self.highest.min()
        return IdSpaces.TWO if counted and unequal else IdSpaces.IN_DOUBT


class AsBipartite:
    """A source of numbered payees, as if it had been read with --bipartite. A pipe is read once."""

    def __init__(self, source: EventSource, highest: int) -> None:
        self.layout = source.layout
        self._source = source
        names = [f"{number}{zero}" for number in range(highest + 1) for zero in ("", ".0")]
        joined = hash_words(names)
        order = np.argsort(joined)
        self._joined, self._apart = joined[order], Hashing.APART.payees(names)[order]
        self.reports = self._with_payees_apart(source.reports)

    def __len__(self) -> int:
        return len(self._source)

    def chunks(self, size: int) -> Iterator[EventChunk]:
        for chunk in self._source.chunks(size):
            yield chunk._replace(events=self._with_payees_apart(chunk.events))

    def _with_payees_apart(self, rows: Records) -> Records:
        rows, paid = rows.copy(), rows["dst"] != NO_NODE
        rows["dst"][paid] = self._apart[self._joined.searchsorted(rows["dst"][paid])]
        return rows


def _pay_back(numbers: NDArray[np.int64]) -> bool:
    """Whether far more pairs pay both ways than would in a random graph with these degrees."""
    ids, places = np.unique(numbers.ravel(), return_inverse=True)
    size = len(ids)
    pairs = np.unique(places[0::2] * size + places[1::2])
    src, dst = np.divmod(pairs, size)
    paying, paid = (np.bincount(side, minlength=size) for side in (src, dst))
    chances = np.minimum(paying[dst] * paid[src] / len(pairs), 1)
    returned = np.isin(dst * size + src, pairs)
    expected, found = chances[src != dst].sum(), returned[src != dst].sum()
    return bool(found > 1.5 * expected + 5 * np.sqrt(expected) + 2)
