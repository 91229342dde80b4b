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

from schemas.errors import UserError
from sdgad_core.batch import join
from sdgad_core.layout import Layout, Records
from sdgad_io.rows import Kind, Objects, Rows
from sdgad_io.values import EARLIEST, LATEST


class _Named(msgspec.Struct, array_like=True, gc=False):
    id: str


_encode = msgspec.msgpack.Encoder().encode
_decode_name = msgspec.msgpack.Decoder(_Named).decode


@dataclass(frozen=True)
class Cargo:
    events: Records  # [N] of Layout.event
    texts: Objects  # [N] of bytes: MessagePack of the id, passthrough, endpoints and categories
    kinds: NDArray[np.uint8]  # [N] of Kind

    @classmethod
    def of(cls, rows: Rows) -> "Cargo":
        columns = (rows.ids, rows.passthrough, *rows.endpoints.T, *rows.categories.T)
        texts = map(_encode, zip(*(column.tolist() for column in columns), strict=True))
        return cls(rows.events, np.fromiter(texts, object, len(rows)), rows.kinds)

    @classmethod
    def of_erasures(cls, layout: Layout, nodes: Sequence[int]) -> "Cargo":
        events = np.zeros(len(nodes), layout.event)
        events["src"] = events["dst"] = nodes
        kinds = np.full(len(nodes), Kind.FORGET, np.uint8)
        return cls(events, np.full(len(nodes), b"", object), kinds)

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

    def __getitem__(self, rows: NDArray[Any]) -> "Cargo":
        """The events at these positions."""
        return Cargo(self.events.take(rows), self.texts.take(rows), self.kinds.take(rows))

    @staticmethod
    def concatenate(parts: Sequence["Cargo"]) -> "Cargo":
        if len(parts) == 1:
            return parts[0]
        events, texts, kinds = zip(*(vars(part).values() for part in parts), strict=True)
        return Cargo(join(events), np.concatenate(texts), np.concatenate(kinds))

    def to_bytes(self, rows: slice) -> bytes:
        """Without the kinds, which frames carry for each half."""
        return _encode([self.events[rows].tobytes(), self.texts[rows].tolist()])

    @classmethod
    def from_bytes(cls, layout: Layout, value: bytes, kinds: NDArray[np.uint8]) -> "Cargo":
        with refusing_damage():
            packed, texts = msgspec.msgpack.decode(value, type=tuple[bytes, list[bytes]])
            events = np.frombuffer(packed, layout.event)
            if not len(events) == len(texts) == len(kinds):
                raise ValueError("they do not match its contexts")
            if ((events["time"] < EARLIEST) | (events["time"] > LATEST)).any():
                raise ValueError("a time is out of range")
        return cls(events, np.fromiter(texts, object), kinds)


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"A frame's events are damaged: {error}.") from error
