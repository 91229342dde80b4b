"""The columnar records between the roles: a format byte, then MessagePack around raw arrays.

A batch travels as one `HalvesFrame` to each state partition, which answers with one
`ContextsFrame` to the batch's scorer. The events themselves, with the text that alerts need,
ride through one of those partitions as `cargo`, unopened.
"""

from typing import TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from schemas.errors import UserError
from sdgad_io.rows import Kind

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
