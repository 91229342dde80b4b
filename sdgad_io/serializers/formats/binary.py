"""Reads the bytes and varints of a binary record, within the limits on its values and depth."""

from sdgad_io.serializers.rejects import Undecodable
from sdgad_io.values.columns import Fault
from sdgad_io.values.json_records import MAX_DEPTH, TOO_DEEP

MAX_VALUES = 100_000

_TOO_MANY = Fault("too_large", "the record", f"has more than {MAX_VALUES} values")


class BinaryDecoder:
    """It raises `IndexError` where the bytes end too soon, or make no sense."""

    __slots__ = ("at", "data", "values_left")

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0
        self.values_left = MAX_VALUES

    def count_values(self, values: int, depth: int) -> None:
        """Applies the limits. To be called before the values are made."""
        self.values_left -= values
        if self.values_left < 0:
            raise Undecodable(_TOO_MANY)
        if depth > MAX_DEPTH:
            raise Undecodable(TOO_DEEP)

    def take(self, size: int) -> bytes:
        start = self.at
        self.at = end = start + size
        if not start <= end <= len(self.data):
            raise IndexError
        return self.data[start:end]

    def varint(self) -> int:
        data, at = self.data, self.at
        number = byte = data[at]
        shift = 0
        while byte > 127:
            at, shift = at + 1, shift + 7
            if shift > 63:
                raise IndexError
            byte = data[at]
            number += (byte - 1) << shift  # the 1 cancels the former byte's continuation bit
        self.at = at + 1
        return number

    def zigzag(self) -> int:
        if (number := self.data[self.at]) < 128:
            self.at += 1
        else:
            number = self.varint()
        return (number >> 1) ^ -(number & 1)
