"""Events on their way from the sequencer to the scorer.

They are reordered and regrouped several times, and only an alert needs their text. So each
event's text is one opaque value, which costs a fraction of what its several strings would.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.batch import join
from sdgad_core.events.layout import Layout, Records
from sdgad_io.values.hashing import Account, Hashing
from sdgad_io.values.parsing import EARLIEST, LATEST
from sdgad_io.values.rows import Objects, Operation, Rows
from sdgad_schemas.errors import UserError

_PROBED_NODE = 0
_SENT = np.dtype("<i8")


class _Named(msgspec.Struct, array_like=True, gc=False):
    id: str


_encode = msgspec.msgpack.Encoder().encode
_decode_payload = msgspec.msgpack.Decoder(tuple[bytes, list[bytes], bytes]).decode
_decode_name = msgspec.msgpack.Decoder(_Named).decode


@dataclass(frozen=True)
class Payload:
    events: Records  # [N] of Layout.event
    texts: Objects  # [N] of bytes: MessagePack of the id, passthrough, endpoints and categories
    kinds: NDArray[np.uint8]  # [N] of Kind
    sent: NDArray[np.int64]  # [N]: the input record's timestamp, in milliseconds

    @classmethod
    def of(cls, rows: Rows, sent: NDArray[np.int64]) -> "Payload":
        columns = (rows.ids, rows.passthrough, *rows.endpoints.T, *rows.categories.T)
        texts = map(_encode, zip(*(column.tolist() for column in columns), strict=True))
        return cls(rows.events, np.fromiter(texts, object, len(rows)), rows.kinds, sent)

    @classmethod
    def of_requests(
        cls,
        layout: Layout,
        hashing: Hashing,
        requests: Sequence[Account | int],
        sent: NDArray[np.int64],
    ) -> "Payload":
        """Each is an account to forget, or a probe's id."""
        rows = [
            (Operation.FORGET, asked.payer, *hashing.nodes(asked))
            if isinstance(asked, Account)
            else (Operation.PROBE, asked, _PROBED_NODE, _PROBED_NODE)
            for asked in requests
        ]
        events = np.zeros(len(requests), layout.event)
        kinds, events["id"], events["src"], events["dst"] = np.array(rows, np.int64).T
        return cls(events, np.full(len(events), b"", object), kinds.astype(np.uint8), sent)

    def open(self) -> Rows:
        categories = [str] * self.events.dtype["categorical"].shape[0]
        decode = msgspec.msgpack.Decoder(tuple[str, bytes, str, str, *categories]).decode  # type: ignore[valid-type]
        with refusing_damage():
            text = np.array(list(map(decode, self.texts)), object)
        return Rows(self.events, text[:, 0], text[:, 2:4], text[:, 4:], text[:, 1], self.kinds)

    @property
    def ids(self) -> list[str]:
        with refusing_damage():
            return [named.id for named in map(_decode_name, self.texts)]

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, rows: NDArray[Any]) -> "Payload":
        """The events at these positions."""
        return Payload(*(column.take(rows) for column in vars(self).values()))

    @staticmethod
    def concatenate(parts: Sequence["Payload"]) -> "Payload":
        if len(parts) == 1:
            return parts[0]
        events, *others = zip(*(vars(part).values() for part in parts), strict=True)
        return Payload(join(events), *map(np.concatenate, others))

    def to_bytes(self, rows: slice) -> bytes:
        """Without the kinds, which frames carry for each half."""
        sent = self.sent[rows].astype(_SENT).tobytes()
        return _encode([self.events[rows].tobytes(), self.texts[rows].tolist(), sent])

    @classmethod
    def from_bytes(cls, layout: Layout, value: bytes, kinds: NDArray[np.uint8]) -> "Payload":
        with refusing_damage():
            packed, texts, stamps = _decode_payload(value)
            events, sent = np.frombuffer(packed, layout.event), np.frombuffer(stamps, _SENT)
            if not len(events) == len(texts) == len(kinds) == len(sent):
                raise ValueError("they do not match its contexts")
            if ((events["time"] < EARLIEST) | (events["time"] > LATEST)).any():
                raise ValueError("a time is out of range")
        return cls(events, np.fromiter(texts, object), kinds, sent)


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"A frame's events are damaged: {error}.") from error
