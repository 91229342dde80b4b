"""A node's stored record: a fixed header, its entries by (time, id hash), and a checksum.

It holds at most L entries of the node's newest instant and L older ones. Events at one time do
not see each other, so the two sets, and their summaries, are kept apart.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.categories import from_format_1
from sdgad_core.checksums import sealed, unsealed
from sdgad_core.errors import ModelError
from sdgad_core.layout import HORIZONS, Layout, Records

FORMAT_VERSION = 2


class Unpacked(NamedTuple):
    headers: Records  # [K]
    sizes: NDArray[np.int64]  # [K]: how many of the entries are each node's
    entries: Records  # [sum(sizes)]


@cache
def header(layout: Layout) -> np.dtype[np.void]:
    """Each summary has, by direction, the decayed counts and then three moments per number.

    They are float64: in float32, the order of events within an instant would move scores.
    """
    summary = (2, len(HORIZONS) + 3 * len(layout.numeric))
    return np.dtype(
        [
            ("version", "u1"),
            ("first_seen", "<i8"),
            ("older", "<f8", summary),  # as of the latest older entry
            ("instant", "<f8", summary),
        ]
    )


def unpack(layout: Layout, values: Sequence[bytes | None]) -> Unpacked:
    """`None`, or no bytes, stands for a node without a history."""
    width = header(layout).itemsize
    new = bytes([FORMAT_VERSION]).ljust(width, b"\0")
    if (newest := max(filter(None, values), default=new)[0]) > FORMAT_VERSION:
        raise ModelError(
            f"A stored neighborhood has format {newest}; this version reads {FORMAT_VERSION}."
        )
    try:
        stored = [unsealed(value) if value else new for value in values]
    except ValueError as problem:
        raise ModelError(f"A stored neighborhood is damaged: {problem}.") from None
    lengths = np.fromiter(map(len, stored), np.int64, len(stored))
    sizes, rest = np.divmod(lengths - width, layout.entry.itemsize)
    if rest.any() or (sizes < 0).any() or (sizes > 2 * layout.history).any():
        raise ModelError("A stored neighborhood is damaged: its length does not fit the fields.")
    headers = np.frombuffer(bytearray().join([value[:width] for value in stored]), header(layout))
    entries = np.frombuffer(bytearray().join([value[width:] for value in stored]), layout.entry)
    if (old := headers["version"] == 1).any():
        categories, rows = entries["categorical"], old.repeat(sizes)
        categories[rows] = from_format_1(categories[rows])
    return Unpacked(headers, sizes, entries)


def pack(records: Unpacked) -> list[bytes]:
    records.headers["version"] = FORMAT_VERSION
    headers, entries = records.headers.tobytes(), records.entries.tobytes()
    width = records.headers.itemsize
    ends = (np.cumsum(records.sizes) * records.entries.itemsize).tolist()
    return [
        sealed(headers[at : at + width] + entries[start:end]) if start < end else b""
        for at, start, end in zip(range(0, len(headers), width), [0, *ends], ends, strict=False)
    ]


def last_seen(layout: Layout, values: Sequence[bytes]) -> NDArray[np.int64]:
    """The time of each record's newest entry."""
    _, sizes, entries = unpack(layout, values)
    if not sizes.all():
        raise ModelError("A stored neighborhood is damaged: it has no entries.")
    times: NDArray[np.int64] = entries["time"].take(np.cumsum(sizes) - 1)
    return times
