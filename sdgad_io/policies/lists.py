"""A list's values, in pieces. Adding one changes one piece, so the rest is not stored anew."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from zlib import crc32

from sdgad_io.values.parsing import MAX_TEXT
from sdgad_schemas.errors import UserError

MAX_VALUES = 2_000_000
MAX_CHARACTERS = 128_000_000

_PIECE_CHARACTERS = 65_536  # on average, at most

Pieces = tuple[bytes, ...]  # each has a value on each line, in order


def in_pieces(values: Collection[str]) -> Pieces:
    """The same values always give the same pieces."""
    count = _piece_count(len(values), sum(map(len, values)) + len(values))
    return _in_order(_divided(values, count))


class ListEdit:
    """It opens only the pieces in which `values` belong. Change just those, in `opened`."""

    def __init__(self, pieces: Pieces, values: Iterable[str]) -> None:
        self._count = _piece_count(*_size(pieces))
        self._closed = {crc32(piece.partition(b"\n")[0]) % self._count: piece for piece in pieces}
        numbers = {crc32(value.encode()) % self._count for value in values} & self._closed.keys()
        self.opened = set(values_in([self._closed.pop(number) for number in numbers]))

    @property
    def pieces(self) -> Pieces:
        pieces = _in_order(self._closed | _divided(self.opened, self._count))
        if _piece_count(*_size(pieces)) == self._count:
            return pieces
        return in_pieces(list(values_in(pieces)))


def values_in(pieces: Iterable[bytes]) -> Iterator[str]:
    for piece in pieces:
        yield from piece.decode().split("\n")


def cleaned(values: Iterable[object]) -> set[str]:
    """As an event's field would be read."""
    words = set(map(str.strip, map(str, values))) - {""}
    if max(map(len, words), default=0) > MAX_TEXT:
        raise UserError(f"a value is longer than {MAX_TEXT} characters, which no field can be.")
    if broken := re.search("[\0\r\n\ud800-\udfff]", "".join(words)):
        raise UserError(f"a value holds {broken[0]!r}, which is a line break or no character.")
    return words


def check_size(values: int, characters: int) -> None:
    if values > MAX_VALUES or characters > MAX_CHARACTERS:
        raise UserError(f"it has over {MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters.")


def _size(pieces: Pieces) -> tuple[int, int]:
    """How many values they have, and how many characters with a line's end after each."""
    values = sum(piece.count(b"\n") + 1 for piece in pieces)
    return values, sum(len(piece.decode()) + 1 for piece in pieces)


def _piece_count(values: int, characters: int) -> int:
    check_size(values, characters)
    return 1 << (characters // _PIECE_CHARACTERS).bit_length()


def _divided(values: Iterable[str], count: int) -> dict[int, bytes]:
    lines = defaultdict(list)
    for value in map(str.encode, values):
        lines[crc32(value) % count].append(value)
    return {number: b"\n".join(sorted(own)) for number, own in lines.items()}


def _in_order(pieces: dict[int, bytes]) -> Pieces:
    return tuple(pieces[number] for number in sorted(pieces))
