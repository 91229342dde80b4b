"""A slice of input to cargo, heeding the headers that mark warming, erasure and probes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from processors.cargo import Cargo
from processors.stage import Slice
from sdgad_core.layout import Layout
from sdgad_io.kafka import marks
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
        cargo = Cargo.of(found.rows, fetched.sent(found.offsets))
        piece = Read(cargo, found.offsets, found.sizes, found.rejects)
        pieces.append(_marked(piece, fetched, layout) if fetched.marks else piece)
    return pieces


def _marked(piece: Read, fetched: Slice, layout: Layout) -> Read:
    cargo, offsets, sizes, rejects = piece
    warming = [fetched.marks.get(offset) == WARMING_HEADER[1] for offset in offsets.tolist()]
    cargo.kinds[warming] = Kind.WARM
    requests = {
        reject.offset: request
        for reject in rejects
        if not reject.value and (request := marks.requested(fetched.marks.get(reject.offset, b"")))
    }
    if not requests:
        return piece
    places = np.array(list(requests))
    asked = Cargo.of_requests(layout, list(requests.values()), fetched.sent(places))
    asked.events["time"] = fetched.wall_clock  # so that it follows every partition's backlog
    offsets, sizes = np.append(offsets, places), np.pad(sizes, (0, len(places)))
    order = np.argsort(offsets)
    others = [reject for reject in rejects if reject.offset not in requests]
    return Read(Cargo.concatenate([cargo, asked])[order], offsets[order], sizes[order], others)
