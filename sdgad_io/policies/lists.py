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
    characters = sum(map(len, values)) + len(values)
    check_size(len(values), characters)
    count, pieces = 1 << (characters // _PIECE_CHARACTERS).bit_length(), defaultdict(list)
    for value in map(str.encode, values):
        pieces[crc32(value) % count].append(value)
    return tuple(b"\n".join(sorted(pieces[number])) for number in sorted(pieces))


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
