"""The columnar records between the roles: a format byte, then MessagePack around raw arrays.

A batch travels as one `HalvesFrame` to each state partition, which answers with one
`ContextsFrame` to the batch's scorer. The events themselves, with the text that alerts need,
ride through one of those partitions as `cargo`, unopened.
"""

from typing import Annotated, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from schemas.errors import UserError
from sdgad_core.layout import Layout
from sdgad_io.rows import Kind

FORMAT_VERSION = 1
SLOT = np.dtype("<i4")
NODE = np.dtype("<i8")

_Span = Annotated[int, Meta(gt=0, le=2**62)]


class HalvesFrame(Struct, array_like=True):
    batch: int
    kinds: bytes  # [M] of Kind
    slots: bytes  # [M] of SLOT: 2 × the event's place in the batch, + 1 for its destination
    nodes: bytes  # [M] of NODE
    entries: bytes  # [M] of Layout.entry
    cargo: bytes
    expiry: _Span | None  # a change reaches every partition at the same batch

    def fits(self, layout: Layout) -> bool:
        sizes = len(self.kinds) * NODE.itemsize, len(self.kinds) * layout.entry.itemsize
        return (len(self.nodes), len(self.entries)) == sizes


class ContextsFrame(Struct, array_like=True):
    batch: int
    part: int  # the state partition that made it
    kinds: bytes
    slots: bytes
    contexts: bytes  # [M] of Layout.context
    entries: bytes  # [E] of Layout.entry
    cargo: bytes

    def fits(self, layout: Layout) -> bool:
        """Compiled code follows the contexts into the entries, and checks no bounds."""
        entries, rest = divmod(len(self.entries), layout.entry.itemsize)
        if rest or len(self.contexts) != len(self.kinds) * layout.context.itemsize:
            return False
        contexts = np.frombuffer(self.contexts, layout.context)
        stop, size = contexts["stop"].view(np.uint32), contexts["size"].view(np.uint32)
        return not ((stop > entries) | (size > np.minimum(stop, layout.history))).any()


Frame = TypeVar("Frame", HalvesFrame, ContextsFrame)

_KINDS = bytes(list(Kind))


def encode(frame: HalvesFrame | ContextsFrame) -> bytes:
    return bytes([FORMAT_VERSION]) + msgspec.msgpack.encode(frame)


def decode(value: bytes | None, kind: type[Frame], layout: Layout) -> Frame:
    if value and value[0] != FORMAT_VERSION:
        raise UserError(f"A frame has format {value[0]}; this version reads {FORMAT_VERSION}.")
    try:
        frame = msgspec.msgpack.decode(memoryview(value or b"")[1:], type=kind)
    except (ValueError, RecursionError) as error:
        raise UserError(f"A frame is damaged: {error}.") from error
    if unknown := frame.kinds.translate(None, delete=_KINDS):
        raise UserError(
            f"A frame holds an event of kind {unknown[0]}, which needs a newer version."
        )
    if not (len(frame.slots) == len(frame.kinds) * SLOT.itemsize and frame.fits(layout)):
        raise UserError("A frame is damaged: its parts do not fit this site's fields.")
    return frame
