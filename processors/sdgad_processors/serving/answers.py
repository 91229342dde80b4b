"""The answers that have been given, so that an identical request gets the same one.

They are a copy of `PREFIX.decisions`. A header there has what a replica needs of the request.
"""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

import msgspec
import numpy as np

from sdgad_core.events.batch import as_bytes, join
from sdgad_core.events.layout import HOUR, Layout, Records, widened
from sdgad_io.values.rows import Rows
from sdgad_processors.neighborhoods.table import StateTable
from sdgad_processors.wire.widths import Widths, resized
from sdgad_schemas.messages.decisions import Answer

REQUEST_HEADER = "sdgad-request"

_ANSWER, _OFFSET = b"a", b"o"
_DIGEST_BYTES = 16


class Request(msgspec.Struct, array_like=True):
    replica: bytes  # which answered it, since its last start
    digest: bytes
    widths: Widths
    event: bytes  # of `Layout.event`: hashes and numbers

    def events(self, layout: Layout) -> Records | None:
        """[1], unless it has fields that this layout has yet to gain."""
        own = resized(layout, self.widths).event
        fits = all(np.less_equal(self.widths, layout.widths)) and len(self.event) == own.itemsize
        return widened(np.frombuffer(self.event, own), layout.event) if fits else None


class Given(NamedTuple):
    time: int  # the payment's
    answer: Answer
    served: bytes = b""  # its payment's header, if the answer was read from the topic


encode_request = _encode = msgspec.msgpack.Encoder().encode
decode_request = msgspec.msgpack.Decoder(Request).decode
_decode = msgspec.msgpack.Decoder(Given).decode


def digests(rows: Rows) -> list[bytes]:
    """Of all that a rule or the model can read but the time, which a retry may renew."""
    events = join([rows.events])
    events["time"] = 0
    parts = zip(as_bytes(events), rows.passthrough.tolist(), strict=True)
    return [blake2b(event + copied, digest_size=_DIGEST_BYTES).digest() for event, copied in parts]


class Answers:
    """They are kept in generations of the wall clock, so that old ones go as one range of keys."""

    def __init__(self, table: StateTable, lifetime: int) -> None:
        self._table, self.lifetime = table, lifetime
        self._dropped = 0
        # Generations of another span would not be found, so each span has its own offsets.
        self.span = max(lifetime, HOUR)
        self._offsets = _OFFSET + self.span.to_bytes(8)

    def offset(self, partition: int) -> int | None:
        """The next to read."""
        (value,) = self._table.get([self._offsets + partition.to_bytes(4)])
        return int(value) if value else None

    def find(self, keys: Sequence[bytes], times: Sequence[int], now: int) -> list[Given | None]:
        generations = self._generation(now), self._generation(now - self.span)
        values = self._table.get([prefix + key for key in keys for prefix in generations])
        found = [
            _decode(new or old or b"") if new or old else None
            for new, old in zip(values[::2], values[1::2], strict=True)
        ]
        return [
            given if given and abs(given.time - time) <= self.lifetime else None
            for given, time in zip(found, times, strict=True)
        ]

    def add(self, given: Mapping[bytes, Given], now: int, offsets: Mapping[int, int] = {}) -> None:
        changes = [(self._generation(now) + key, _encode(each)) for key, each in given.items()]
        changes += [(self._offsets + n.to_bytes(4), b"%d" % at) for n, at in offsets.items()]
        cleared = []
        if now - self._dropped > self.span // 8:
            self._dropped, cleared = now, [(_ANSWER, self._generation(now - self.span))]
        self._table.write(changes, 0, cleared)

    def _generation(self, time: int) -> bytes:
        return _ANSWER + max(time // self.span * self.span, 0).to_bytes(8)
