"""A registered schema: as the registry gives it, and made ready to read records."""

from collections.abc import Callable
from typing import NamedTuple

from sdgad_io.values.json_records import Record


class Source(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    references: dict[str, str]  # the text of all that it needs, however indirectly, by name


class Schema(NamedTuple):
    read: Callable[[bytes], Record]  # takes what follows the id, and may raise `Refused`
    hides_decimals: bool = False  # a field may be a base64 decimal, though not known as one
    zero_is_unset: bool = False
