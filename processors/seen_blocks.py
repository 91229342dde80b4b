"""How seen ids are stored: in the changelog by the block, and in the table one to a key.

There is about one for each event at a busy account, so a record and a tombstone for each would cost
more than the rest of the event. Instead they are grouped into generations by their time, and a
generation is deleted whole. Each is named by the time at which it ends.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from schemas.errors import UserError
from sdgad_core.batch import as_bytes
from sdgad_core.checksums import CHECKSUM_BYTES, sealed, unsealed
from sdgad_core.layout import Records
from sdgad_core.neighborhoods.deduplication import KEY_BYTES

FORMAT_VERSION = 2

# An account's key is any eight bytes. These are longer, and sort after them all.
BLOCKS, _IDS = b"\xff" * 8 + b"b", b"\xff" * 8 + b"i"
_HEADER = 5  # the format, and the width of a row


def is_block(key: bytes) -> bool:
    return key.startswith(BLOCKS)


def block_key(generation: int, number: int = 0) -> bytes:
    return BLOCKS + _sortable(generation) + number.to_bytes(8)


def generation_of(block_key: bytes) -> int:
    return int.from_bytes(block_key[len(BLOCKS) : -8]) - 2**63


def generation_keys(block_key: bytes) -> tuple[bytes, bytes]:
    """The bounds of the keys of all the ids in this block's generation."""
    generation = generation_of(block_key)
    return _IDS + _sortable(generation), _IDS + _sortable(generation + 1)


def id_keys(generation: int, seen: Records) -> list[bytes]:
    return _keys(generation, seen.view(np.uint8).reshape(len(seen), seen.itemsize))


def pack(seen: Records, max_bytes: int) -> Iterator[bytes]:
    """In the order of their keys' bytes, which RocksDB takes faster."""
    header = bytes([FORMAT_VERSION]) + seen.itemsize.to_bytes(_HEADER - 1)
    order = seen["id"].byteswap().view(np.uint64).argsort()
    size = (max_bytes - _HEADER - CHECKSUM_BYTES) // seen.itemsize
    for start in range(0, len(order), size):
        yield sealed(header + seen.take(order[start : start + size]).tobytes())


def expand(key: bytes, block: bytes | None) -> Iterator[tuple[bytes, bytes | None]]:
    """What the table holds for a block: its key, so that it can be deleted, and its ids."""
    if block is None:
        return iter([(key, None)])
    if block[0] > FORMAT_VERSION:
        raise UserError(
            f"A block of ids has format {block[0]}; this version reads {FORMAT_VERSION}."
        )
    try:
        content = unsealed(block)
        rows = np.frombuffer(content[_HEADER:], np.uint8)
        rows = rows.reshape(-1, int.from_bytes(content[1:_HEADER]))
    except ValueError as problem:
        raise UserError(f"A block of ids in the changelog is damaged: {problem}.") from None
    values = as_bytes(rows[:, KEY_BYTES:].copy())
    return chain([(key, block[:1])], zip(_keys(generation_of(key), rows), values, strict=True))


def _sortable(time: int) -> bytes:
    return (time + 2**63).to_bytes(8)


def _keys(generation: int, rows: NDArray[np.uint8]) -> list[bytes]:
    prefix = np.frombuffer(_IDS + _sortable(generation), np.uint8)
    keys = np.empty((len(rows), len(prefix) + KEY_BYTES), np.uint8)
    keys[:, : len(prefix)], keys[:, len(prefix) :] = prefix, rows[:, :KEY_BYTES]
    return as_bytes(keys)
