"""Which of the recent blocks may hold an id, at eight bytes of memory for each."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sdgad_core.layout import Records

_SERIALS = 1 << 24  # an item's low bits are its block's serial, and the rest are its id's digest
_MOST_BLOCKS = 8192


def digests(seen: Records) -> NDArray[np.int64]:
    """Of their keys, which are hashes already."""
    sums: NDArray[np.int64] = seen["id"] + seen["peer"]
    return sums


class RecentBlocks:
    def __init__(self) -> None:
        self._blocks: dict[int, tuple[bytes, int]] = {}  # by serial, oldest first: key and size
        self._index = np.empty(0, np.int64)  # ascending; it outlasts the blocks that are removed
        self._serial = self._ids = 0

    def add(self, blocks: Iterable[tuple[bytes, Records]]) -> None:
        items = []
        for key, seen in blocks:
            self._serial = (self._serial + 1) % _SERIALS
            self._blocks[self._serial] = key, len(seen)
            self._ids += len(seen)
            items.append(digests(seen) & -_SERIALS | self._serial)
        if items:
            # A stable sort merges two sorted runs in linear time.
            runs = self._index, np.sort(np.concatenate(items))
            self._index = np.sort(np.concatenate(runs), kind="stable")

    def holding(self, wanted: NDArray[np.int64]) -> list[bytes]:
        """The keys of the blocks that may have these digests."""
        if not len(self._index):
            return []
        lowest = wanted & -_SERIALS
        starts = self._index.searchsorted(lowest)
        found = self._index.take(starts, mode="clip") & -_SERIALS == lowest
        stops = self._index.searchsorted(lowest[found] | _SERIALS - 1, "right")
        spans = map(slice, starts[found].tolist(), stops.tolist())
        serials = {item % _SERIALS for span in spans for item in self._index[span].tolist()}
        return [self._blocks[serial][0] for serial in serials & self._blocks.keys()]

    @property
    def oldest(self) -> bytes | None:
        return next((key for key, _ in self._blocks.values()), None)

    def exceeds(self, room: int) -> bool:
        """`room` is in bytes."""
        return self._ids * self._index.itemsize > room or len(self._blocks) > _MOST_BLOCKS

    def remove_oldest(self) -> None:
        self._ids -= self._blocks.pop(next(iter(self._blocks)))[1]
        if 4 * len(self._index) > 5 * self._ids:
            self._index = self._index[np.isin(self._index % _SERIALS, list(self._blocks))]
