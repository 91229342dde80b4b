"""The bytes of blocks of seen ids, and their keys.

A block's key has a time that none of its ids is after. For a spilled one that is the end of its
*generation*, a stretch of time whose ids are deleted together, as a range of keys.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from sdgad_core.checksums import sealed, unsealed
from sdgad_core.events.batch import as_bytes
from sdgad_core.events.layout import Records
from sdgad_core.state.deduplication import KEY_BYTES
from sdgad_schemas.errors import UserError

FORMAT_VERSION = 2

# An account's key is any eight bytes. These are longer, and sort after them all, in this order.
SPILLED, _IDS, RECENT = (b"\xff" * 8 + letter for letter in (b"b", b"i", b"r"))

_HEADER = 5  # the format, and the width of a row

Rows = NDArray[np.uint8]  # [N, width]


def block_key(kind: bytes, time: int, number: int = 0) -> bytes:
    return kind + _sortable(time) + number.to_bytes(8)


def time_of(block_key: bytes) -> int:
    return int.from_bytes(block_key[-16:-8]) - 2**63


def number_of(block_key: bytes) -> int:
    return int.from_bytes(block_key[-8:])


def pack(seen: Records) -> bytes:
    return sealed(bytes([FORMAT_VERSION]) + seen.itemsize.to_bytes(_HEADER - 1) + seen.tobytes())


def unpack(block: bytes) -> Rows:
    if block and block[0] > FORMAT_VERSION:
        raise UserError(
            f"A block of ids has format {block[0]}; this version reads {FORMAT_VERSION}."
        )
    try:
        content = unsealed(block)
    except ValueError as problem:
        raise UserError(f"A stored block of ids is damaged: {problem}.") from None
    return np.frombuffer(content[_HEADER:], np.uint8).reshape(
        -1, int.from_bytes(content[1:_HEADER])
    )


def expand(key: bytes, block: bytes | None) -> Iterator[tuple[bytes, bytes | None]]:
    """What the table holds for a spilled block: its key, so that it can be deleted, and its ids."""
    if block is None:
        return iter([(key, None)])
    rows = unpack(block)
    ids = zip(id_keys(time_of(key), rows), as_bytes(rows[:, KEY_BYTES:].copy()), strict=True)
    return chain([(key, block[:1])], ids)


def id_keys(generation: int, rows: Rows) -> list[bytes]:
    prefix = np.frombuffer(_IDS + _sortable(generation), np.uint8)
    keys = np.empty((len(rows), len(prefix) + KEY_BYTES), np.uint8)
    keys[:, : len(prefix)], keys[:, len(prefix) :] = prefix, rows[:, :KEY_BYTES]
    return as_bytes(keys)


def id_range(generation: int) -> tuple[bytes, bytes]:
    return _IDS + _sortable(generation), _IDS + _sortable(generation + 1)


def _sortable(time: int) -> bytes:
    return (time + 2**63).to_bytes(8)
