"""The bytes of blocks of seen ids, and their keys.

A block's key has a time that none of its ids is after. For a spilled one that is the end of its
*generation*, a stretch of time whose ids are deleted together, as a range of keys.

Blocks and spilled ids keep the features that the site had when they were written.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from sdgad_core.checksums import sealed, unsealed
from sdgad_core.events.batch import as_bytes
from sdgad_core.events.layout import Layout, Records, widened
from sdgad_core.state.deduplication import KEY_BYTES
from sdgad_processors.wire.widths import resized
from sdgad_schemas.errors import UserError

FORMAT_VERSION = 2

# An account's key is any eight bytes. These are longer, and sort after them all, in this order.
SPILLED, _IDS, RECENT = (b"\xff" * 8 + letter for letter in (b"b", b"i", b"r"))

_SHAPE = struct.Struct("<HB")  # how many features of each kind; in a block, it follows the format
_HEADER = 1 + _SHAPE.size
_FEATURELESS = Layout((), (), history=1)


def block_key(kind: bytes, time: int, number: int = 0) -> bytes:
    return kind + _sortable(time) + number.to_bytes(8)


def time_of(block_key: bytes) -> int:
    return int.from_bytes(block_key[-16:-8]) - 2**63


def number_of(block_key: bytes) -> int:
    return int.from_bytes(block_key[-8:])


def pack(seen: Records) -> bytes:
    shape = _SHAPE.pack(seen["numeric"].shape[1], seen["categorical"].shape[1])
    return sealed(bytes([FORMAT_VERSION]) + shape + seen.tobytes())


def unpack(block: bytes) -> Records:
    if block and block[0] > FORMAT_VERSION:
        raise UserError(
            f"A block of ids has format {block[0]}; this version reads {FORMAT_VERSION}."
        )
    try:
        content = unsealed(block)
    except ValueError as problem:
        raise UserError(f"A stored block of ids is damaged: {problem}.") from None
    return np.frombuffer(content[_HEADER:], _entry(block[1:_HEADER]))


def expand(key: bytes, block: bytes | None) -> Iterator[tuple[bytes, bytes | None]]:
    """What the table holds for a spilled block: its key, so that it can be deleted, and its ids."""
    if block is None:
        return iter([(key, None)])
    seen = unpack(block)
    values = _with_prefix(block[1:_HEADER], seen, slice(KEY_BYTES, None))
    return chain([(key, block[:1])], zip(id_keys(time_of(key), seen), values, strict=True))


def from_table(ids: Iterable[tuple[bytes, bytes]], entry: np.dtype[np.void]) -> list[Records]:
    """The reverse of `expand`, for some of its ids."""
    by_shape = defaultdict(list)
    for key, value in ids:
        by_shape[value[: _SHAPE.size]].append(key[-KEY_BYTES:] + value[_SHAPE.size :])
    return [
        widened(np.frombuffer(b"".join(rows), _entry(shape)), entry)
        for shape, rows in by_shape.items()
    ]


def id_keys(generation: int, seen: Records) -> list[bytes]:
    return _with_prefix(_IDS + _sortable(generation), seen, slice(KEY_BYTES))


def id_range(generation: int) -> tuple[bytes, bytes]:
    return _IDS + _sortable(generation), _IDS + _sortable(generation + 1)


def _entry(shape: bytes) -> np.dtype[np.void]:
    return resized(_FEATURELESS, (*_SHAPE.unpack(shape), 0)).entry


def _with_prefix(prefix: bytes, seen: Records, part: slice) -> list[bytes]:
    """That part of each one's bytes, after `prefix`."""
    prefixes = np.broadcast_to(np.frombuffer(prefix, np.uint8), (len(seen), len(prefix)))
    rows = seen.view(np.uint8).reshape(-1, seen.itemsize)[:, part]
    return as_bytes(np.ascontiguousarray(np.hstack([prefixes, rows])))


def _sortable(time: int) -> bytes:
    return (time + 2**63).to_bytes(8)
