"""The columnar records between the roles: a format byte, then MessagePack around raw arrays.

A batch travels as one `HalvesFrame` to each state partition, which answers with one
`ContextsFrame` to the batch's scorer. The events themselves, with the text that alerts need,
ride through one of those partitions as `cargo`, unopened.
"""

from typing import TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from schemas.errors import UserError
from sdgad_core.layout import Layout
from sdgad_io.rows import Kind, Rows

FORMAT_VERSION = 1
SLOT = np.dtype("<i4")
NODE = np.dtype("<i8")


class HalvesFrame(Struct, array_like=True):
    batch: int
    kinds: bytes  # [M] of Kind
    slots: bytes  # [M] of SLOT: 2 × the event's place in the batch, + 1 for its destination
    nodes: bytes  # [M] of NODE
    entries: bytes  # [M] of Layout.entry
    cargo: bytes


class ContextsFrame(Struct, array_like=True):
    batch: int
    part: int  # the state partition that made it
    kinds: bytes
    slots: bytes
    contexts: bytes  # [M] of Layout.context
    entries: bytes  # [E] of Layout.entry
    cargo: bytes


class _Cargo(Struct, array_like=True):
    events: bytes  # [N] of Layout.event
    ids: list[str]
    endpoints: list[str]
    categories: list[str]
    passthrough: list[bytes]


Frame = TypeVar("Frame", HalvesFrame, ContextsFrame)

_KINDS = bytes(list(Kind))


def encode(frame: HalvesFrame | ContextsFrame) -> bytes:
    return bytes([FORMAT_VERSION]) + msgspec.msgpack.encode(frame)


def decode(value: bytes | None, kind: type[Frame]) -> Frame:
    if value and value[0] != FORMAT_VERSION:
        raise UserError(f"A frame has format {value[0]}; this version reads {FORMAT_VERSION}.")
    try:
        frame = msgspec.msgpack.decode(memoryview(value or b"")[1:], type=kind)
    except msgspec.DecodeError as error:
        raise UserError(f"A frame is damaged: {error}.") from error
    if unknown := frame.kinds.translate(None, delete=_KINDS):
        raise UserError(
            f"A frame holds an event of kind {unknown[0]}, which needs a newer version."
        )
    return frame


def pack_cargo(rows: Rows) -> bytes:
    text = (rows.ids, rows.endpoints, rows.categories, rows.passthrough)
    return msgspec.msgpack.encode([rows.events.tobytes(), *(c.ravel().tolist() for c in text)])


def unpack_cargo(layout: Layout, value: bytes, kinds: NDArray[np.uint8]) -> Rows:
    cargo = msgspec.msgpack.decode(value, type=_Cargo)
    size = len(cargo.ids)
    return Rows(
        np.frombuffer(cargo.events, layout.event),
        np.array(cargo.ids, object),
        np.array(cargo.endpoints, object).reshape(size, 2),
        np.array(cargo.categories, object).reshape(size, len(layout.categorical)),
        np.array(cargo.passthrough, object),
        kinds,
    )
