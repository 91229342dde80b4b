"""A slice of input to cargo, heeding the headers that mark warming and erasure."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from processors.cargo import Cargo
from processors.stage import Slice
from sdgad_core.layout import Layout
from sdgad_io.kafka import erasure
from sdgad_io.kafka.decoding import Decoder, Reject
from sdgad_io.kafka.records import WARMING_HEADER
from sdgad_io.rows import Kind

_DECODED_AT_ONCE = 1024  # few enough for their objects to stay in the processor's cache


class Read(NamedTuple):
    cargo: Cargo
    offsets: NDArray[np.int64]  # [N], rising
    sizes: NDArray[np.int64]  # [N]: bytes of each record
    rejects: list[Reject]


def read(fetched: Slice, decoder: Decoder, layout: Layout) -> list[Read]:
    """In pieces."""
    pieces = []
    for start in range(0, len(fetched.offsets), _DECODED_AT_ONCE):
        some = slice(start, start + _DECODED_AT_ONCE)
        found = decoder.decode(
            fetched.partition, fetched.offsets[some], fetched.values[some], fetched.wall_clock
        )
        piece = Read(Cargo.of(found.rows), found.offsets, found.sizes, found.rejects)
        pieces.append(_marked(piece, fetched, layout) if fetched.marks else piece)
    return pieces


def _marked(piece: Read, fetched: Slice, layout: Layout) -> Read:
    cargo, offsets, sizes, rejects = piece
    marks = fetched.marks
    cargo.kinds[[marks.get(offset) == WARMING_HEADER[1] for offset in offsets.tolist()]] = Kind.WARM
    nodes = {
        reject.offset: node
        for reject in rejects
        if not reject.value
        and (node := erasure.requested(marks.get(reject.offset, b""))) is not None
    }
    if not nodes:
        return piece
    erasures = Cargo.of_erasures(layout, list(nodes.values()))
    erasures.events["time"] = fetched.wall_clock  # so that it follows every partition's backlog
    offsets, sizes = np.append(offsets, list(nodes)), np.pad(sizes, (0, len(nodes)))
    order = np.argsort(offsets)
    others = [reject for reject in rejects if reject.offset not in nodes]
    return Read(Cargo.concatenate([cargo, erasures])[order], offsets[order], sizes[order], others)
