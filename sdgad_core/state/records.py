"""A node's stored record: a fixed header, its entries by (time, id hash), and a checksum.

It holds at most L entries of the node's newest instant and L older ones. Events at one time do
not see each other, so the two sets, and their summaries, are kept apart.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from io import BytesIO
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from sdgad_core.checksums import CHECKSUM_BYTES
from sdgad_core.errors import ModelError
from sdgad_core.events.batch import as_bytes
from sdgad_core.events.layout import HORIZONS, Layout, Records
from sdgad_core.migrations.categories import from_format_1

FORMAT_VERSION = 2

_MISFIT = "A stored neighborhood is damaged: its length does not fit the fields."


class NodeRecords(NamedTuple):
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


def unpack(layout: Layout, values: Sequence[bytes | None]) -> NodeRecords:
    """`None`, or no bytes, stands for a node without a history."""
    width = header(layout).itemsize
    stored = [value or _blank(layout) for value in values]
    versions = {value[0] for value in stored}
    if (newest := max(versions, default=0)) > FORMAT_VERSION:
        raise ModelError(
            f"A stored neighborhood has format {newest}; this version reads {FORMAT_VERSION}."
        )
    if 1 in versions:
        stored = _from_format_1(layout, stored)
    lengths = np.fromiter(map(len, stored), np.int64, len(stored))
    sizes, rest = np.divmod(lengths - width - CHECKSUM_BYTES, layout.entry.itemsize)
    if rest.any() or (sizes < 0).any() or (sizes > 2 * layout.history).any():
        raise ModelError(_MISFIT)
    headers = [value[:width] for value in stored]
    entries = [value[width:-CHECKSUM_BYTES] for value in stored]
    if list(_checksums(headers, entries)) != [value[-CHECKSUM_BYTES:] for value in stored]:
        raise ModelError("A stored neighborhood is damaged: it does not match its checksum.")
    return NodeRecords(
        np.frombuffer(bytearray().join(headers), header(layout)),
        sizes,
        np.frombuffer(b"".join(entries), layout.entry),
    )


def pack(records: NodeRecords) -> list[bytes]:
    records.headers["version"] = FORMAT_VERSION
    headers, packed = as_bytes(records.headers), records.entries.tobytes()
    ends = (np.cumsum(records.sizes) * records.entries.itemsize).tolist()
    entries = [packed[start:end] for start, end in pairwise([0, *ends])]
    parts = zip(headers, entries, _checksums(headers, entries), strict=True)
    return [b"".join(record) if record[1] else b"" for record in parts]


def last_seen(layout: Layout, values: Sequence[bytes]) -> NDArray[np.int64]:
    """The time of each record's newest entry."""
    _, sizes, entries = unpack(layout, values)
    if not sizes.all():
        raise ModelError("A stored neighborhood is damaged: it has no entries.")
    times: NDArray[np.int64] = entries["time"].take(np.cumsum(sizes) - 1)
    return times


def _checksums(headers: list[bytes], entries: list[bytes]) -> Iterator[bytes]:
    """The header's hash seeds that of the entries, which spares a copy of the two."""
    return map(xxh3_64_digest, entries, map(xxh3_64_intdigest, headers))


def _record(head: bytes, entries: bytes) -> bytes:
    head = bytes([FORMAT_VERSION]) + head[1:]
    return head + entries + next(_checksums([head], [entries]))


@cache
def _blank(layout: Layout) -> bytes:
    return _record(bytes(header(layout).itemsize), b"")


def _from_format_1(layout: Layout, stored: list[bytes]) -> list[bytes]:
    """Those have no checksum, and their categories are hashed as they were spelt."""
    width = header(layout).itemsize
    old = {at: value for at, value in enumerate(stored) if value[0] == 1}
    if any((len(value) - width) % layout.entry.itemsize for value in old.values()):
        raise ModelError(_MISFIT)
    packed = bytearray().join([value[width:] for value in old.values()])
    categories = np.frombuffer(packed, layout.entry)["categorical"]
    categories[:] = from_format_1(categories)
    respelt = BytesIO(packed)
    new = {
        at: _record(value[:width], respelt.read(len(value) - width)) for at, value in old.items()
    }
    return [new.get(at, value) for at, value in enumerate(stored)]
