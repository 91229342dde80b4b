"""The nodes that a waiting report is no longer for: those that were forgotten, or have had it."""

import zlib

import numpy as np

from sdgad_core.arrays import Ints, Mask, ranges
from sdgad_core.events.batch import join
from sdgad_core.events.layout import DST, ENDPOINTS, NO_NODE, SRC, Records, nodes_of

# A node, and the bounds below which a report's offset, event time and due time must all lie.
EXCLUSION = np.dtype([("node", "<i8"), ("offset", "<i8"), ("time", "<i8"), ("due", "<i8")])
_MOST_ROLES = 256


class Exclusions:
    def __init__(self, rows: Records) -> None:
        self.rows = rows.take(np.argsort(rows["node"], kind="stable"))

    @classmethod
    def of(cls, nodes: Ints, offset: int, time: Ints | int, due: Ints | int) -> "Exclusions":
        """`nodes` is [N, roles], and the times are [N, 1]."""
        rows = np.empty(nodes.shape, EXCLUSION)
        rows["node"], rows["offset"], rows["time"], rows["due"] = nodes, offset, time, due
        return cls(np.unique(rows[nodes != NO_NODE]))

    @classmethod
    def unpack(cls, packed: bytes) -> "Exclusions":
        return cls(np.frombuffer(packed and zlib.decompress(packed), EXCLUSION))

    def pack(self) -> bytes:
        return zlib.compress(self.rows.tobytes(), 1) if len(self) else b""

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "Exclusions") -> "Exclusions":
        return Exclusions(join([self.rows, other.rows]))

    def cover(self, reports: Records, offsets: Ints) -> Mask:
        """[N, roles]."""
        nodes = nodes_of(reports)
        covered = np.zeros(nodes.shape, bool)
        covered.flat[self._matches(reports, offsets)[0]] = True
        return covered

    def needed_by(self, reports: Records, offsets: Ints) -> Mask:
        """Which of them cover any of these."""
        return np.bincount(self._matches(reports, offsets)[1], minlength=len(self)) > 0

    def _matches(self, reports: Records, offsets: Ints) -> tuple[Ints, Ints]:
        """Pairs of a flat place among the reports' nodes, and an exclusion that covers it."""
        nodes, own = nodes_of(reports), self.rows["node"].copy()
        first, stop = (own.searchsorted(nodes.ravel(), side) for side in ("left", "right"))
        places, which = ranges(first, stop)
        rows, bounds = places // nodes.shape[1], self.rows.take(which)
        within = offsets[rows] < bounds["offset"]
        for field in "time", "due":
            within &= reports[field][rows] < bounds[field]
        return places[within], which[within]


class Struck:
    """Exclusions as places in reports, each an offset and a role, which take far less room."""

    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        self._places = np.frombuffer(packed and zlib.decompress(packed), "<i8").cumsum()

    @classmethod
    def of(cls, places: Ints) -> "Struck":
        steps = np.diff(places, prepend=0).astype("<i8").tobytes()
        return cls(steps and zlib.compress(steps))

    @staticmethod
    def places(offsets: Ints, roles: int) -> Ints:
        """[N, roles]. They stay the same when the site gains an entity."""
        return offsets[:, None] * _MOST_ROLES + np.arange(roles)

    @property
    def end(self) -> int:
        """The offset after the last."""
        return int(self._places[-1]) // _MOST_ROLES + 1 if self.packed else 0

    def cover(self, offsets: Ints, roles: int) -> Mask:
        """[N, roles]."""
        asked, own = self.places(offsets, roles), self._places
        return own.searchsorted(asked, "right") > own.searchsorted(asked)


def without(reports: Records, nodes: Mask) -> Records:
    """`nodes` is [N, roles]."""
    left, reports = np.where(nodes, NO_NODE, nodes_of(reports)), reports.copy()
    reports["src"], reports["dst"] = left[:, SRC], left[:, DST]
    reports["entities"] = left[:, ENDPOINTS:]
    return reports
