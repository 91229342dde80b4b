"""A node's stored record: a header, its entries, any buckets and ledger, and a checksum.

It holds at most L entries of the node's newest instant and L older ones, by (time, id hash). Events
at one time do not see each other, so the two sets, and their summaries, are kept apart. The header
says how many features the record has, so one that is older than a site's latest feature is widened
as it is read.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import cache
from io import BytesIO
from itertools import pairwise
from operator import add
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from sdgad_core.arrays import Ints
from sdgad_core.checksums import CHECKSUM_BYTES
from sdgad_core.errors import ModelError
from sdgad_core.events.batch import as_bytes
from sdgad_core.events.layout import HORIZONS, Layout, Records, widened
from sdgad_core.migrations.categories import from_format_1
from sdgad_core.state.reports import NEVER, newest_labelled
from sdgad_core.state.windows import BUCKET, Buckets

FORMAT_VERSION = 2

_SHAPE = struct.Struct("<BHB")  # how a header starts
_EXTRAS = "ledger_bytes", "buckets"  # which format 1 lacks
_MISFIT = "A stored neighborhood is damaged: its length does not fit the fields."


class NodeRecords(NamedTuple):
    headers: Records  # [K]
    sizes: Ints  # [K]: how many of the entries are each node's
    entries: Records  # [sum(sizes)]
    ledgers: dict[int, bytes]  # by place, of the nodes that have been reported
    buckets: Buckets | None = None  # of their windows

    @property
    def last_seen(self) -> Ints:
        """[K]: the time of each node's newest entry, or `NEVER`."""
        times, known = np.full(len(self.sizes), NEVER), self.sizes > 0
        times[known] = self.entries["time"][np.cumsum(self.sizes)[known] - 1]
        return times


@cache
def header(layout: Layout) -> np.dtype[np.void]:
    """Each summary has, by direction, the decayed counts and then three moments per number.

    They are float64: in float32, the order of events within an instant would move scores.
    """
    summary = (2, len(HORIZONS) + 3 * len(layout.numeric))
    return np.dtype(
        [
            ("shape", f"V{_SHAPE.size}"),  # the format, and how many features of each kind
            ("ledger_bytes", "<u2"),
            ("buckets", "<u2"),
            ("first_seen", "<i8"),
            ("older", "<f8", summary),  # as of the latest older entry
            ("instant", "<f8", summary),
        ]
    )


def unpack(layout: Layout, values: Sequence[bytes | None]) -> NodeRecords:
    """`None`, or no bytes, stands for a node without a history."""
    stored, shape = [value or _blank(layout) for value in values], _shape(layout)
    if {value[: _SHAPE.size] for value in stored} - {shape}:
        stored = upgraded(layout, stored)
        for earlier in {value[: _SHAPE.size] for value in stored} - {shape}:
            wide = iter(_widened(layout, [v for v in stored if v[: _SHAPE.size] == earlier]))
            stored = [next(wide) if v[: _SHAPE.size] == earlier else v for v in stored]
    width = header(layout).itemsize
    lengths = np.fromiter(map(len, stored), np.int64, len(stored)) - width - CHECKSUM_BYTES
    if (lengths < 0).any():
        raise ModelError(_MISFIT)
    heads = [value[:width] for value in stored]
    headers = np.frombuffer(bytearray().join(heads), header(layout))
    folded = headers["buckets"].astype(np.int64)
    lengths -= headers["ledger_bytes"] + folded * BUCKET.itemsize
    sizes, rest = np.divmod(lengths, layout.entry.itemsize)
    if rest.any() or (sizes < 0).any() or (sizes > 2 * layout.history).any():
        raise ModelError(_MISFIT)
    bodies = [value[width:-CHECKSUM_BYTES] for value in stored]
    if list(_checksums(heads, bodies)) != [value[-CHECKSUM_BYTES:] for value in stored]:
        raise ModelError("A stored neighborhood is damaged: it does not match its checksum.")
    ledgers = _cut_ends(bodies, headers["ledger_bytes"])
    rows = b"".join(_cut_ends(bodies, folded * BUCKET.itemsize).values())
    buckets = Buckets(folded, np.frombuffer(bytearray(rows), BUCKET)) if rows else None
    entries = np.frombuffer(b"".join(bodies), layout.entry)
    return NodeRecords(headers, sizes, entries, ledgers, buckets)


def pack(records: NodeRecords) -> list[bytes]:
    """A record is empty where its node has neither entries nor a ledger."""
    headers, sizes, entries, ledgers, buckets = records
    bodies = _divided(entries, sizes)
    headers["buckets"] = buckets.sizes if buckets else 0
    if buckets and len(buckets.rows):
        bodies = list(map(add, bodies, _divided(buckets.rows, buckets.sizes)))
    headers["ledger_bytes"] = 0
    headers["ledger_bytes"][list(ledgers)] = list(map(len, ledgers.values()))
    for at, ledger in ledgers.items():
        bodies[at] += ledger
    heads = as_bytes(headers)
    parts = zip(heads, bodies, _checksums(heads, bodies), strict=True)
    return [b"".join(record) if record[1] else b"" for record in parts]


def last_active(layout: Layout, values: Sequence[bytes]) -> Ints:
    """The time of each record's newest event, whether it was seen or only reported."""
    records = unpack(layout, values)
    times, reported = records.last_seen, list(records.ledgers)
    times[reported] = np.maximum(times[reported], newest_labelled([*records.ledgers.values()]))
    if (times == NEVER).any():
        raise ModelError("A stored neighborhood is damaged: it has no entries.")
    return times


def upgraded(layout: Layout, values: list[bytes]) -> list[bytes]:
    """Those of format 1 are taken to have this layout's features, since they do not say.

    They have no checksum, and their categories are hashed as they were spelt.
    """
    if not (old := {at: value for at, value in enumerate(values) if value[0] == 1}):
        return values
    start = _shape(layout) + bytes(sum(header(layout)[name].itemsize for name in _EXTRAS))
    width = 1 + header(layout).itemsize - len(start)
    if any(
        len(each) < width or (len(each) - width) % layout.entry.itemsize for each in old.values()
    ):
        raise ModelError(_MISFIT)
    packed = bytearray().join([value[width:] for value in old.values()])
    categories = np.frombuffer(packed, layout.entry)["categorical"]
    categories[:] = from_format_1(categories)
    respelt = BytesIO(packed)
    new = {
        at: _record(start + value[1:width], respelt.read(len(value) - width))
        for at, value in old.items()
    }
    return [new.get(at, value) for at, value in enumerate(values)]


def _widened(layout: Layout, values: list[bytes]) -> list[bytes]:
    """Records of one shape, with the features that the site has gained since, all missing."""
    version, numbers, categories = _SHAPE.unpack_from(values[0].ljust(_SHAPE.size))
    if version > FORMAT_VERSION:
        raise ModelError(
            f"A stored neighborhood has format {version}; this version reads {FORMAT_VERSION}."
        )
    own = layout.narrowed(numbers, categories)
    if not values[0].startswith(_shape(own)):
        raise ModelError(_MISFIT)
    old, sizes, entries, ledgers, buckets = unpack(own, values)
    headers = np.zeros(len(values), header(layout))
    headers["shape"], headers["first_seen"] = _shape(layout), old["first_seen"]
    for summary in "older", "instant":
        headers[summary][..., : old[summary].shape[-1]] = old[summary]
    wide = pack(NodeRecords(headers, sizes, widened(entries, layout.entry), ledgers, buckets))
    return [record or _blank(layout) for record in wide]


def _cut_ends(bodies: list[bytes], sizes: Ints) -> dict[int, bytes]:
    """Takes so many bytes off the end of each, and returns those that are any, by place."""
    (places,), ends = sizes.nonzero(), {}
    for at, size in zip(places.tolist(), sizes[places].tolist(), strict=True):
        bodies[at], ends[at] = bodies[at][:-size], bodies[at][-size:]
    return ends


def _divided(rows: Records, sizes: Ints) -> list[bytes]:
    packed, ends = rows.tobytes(), (np.cumsum(sizes) * rows.itemsize).tolist()
    return [packed[start:end] for start, end in pairwise([0, *ends])]


def _shape(layout: Layout) -> bytes:
    return _SHAPE.pack(FORMAT_VERSION, len(layout.numeric), len(layout.categorical))


def _checksums(heads: list[bytes], bodies: list[bytes]) -> Iterator[bytes]:
    """The header's hash seeds that of the rest, which spares a copy of the two."""
    return map(xxh3_64_digest, bodies, map(xxh3_64_intdigest, heads))


def _record(head: bytes, body: bytes) -> bytes:
    return head + body + next(_checksums([head], [body]))


@cache
def _blank(layout: Layout) -> bytes:
    return _record(_shape(layout).ljust(header(layout).itemsize, b"\0"), b"")
