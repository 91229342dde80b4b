"""Reads a record of JSON that names its format, so that a newer one is never misread."""

from typing import TypeVar

import msgspec
from msgspec import Struct

from sdgad_schemas.errors import UserError


class VersionedRecord(Struct):
    version: int


Record = TypeVar("Record", bound=VersionedRecord)


def decode_versioned(value: bytes, kind: type[Record], version: int, name: str) -> Record:
    """`name` begins the message of a refusal."""
    try:
        if (found := msgspec.json.decode(value, type=VersionedRecord).version) != version:
            raise UserError(f"{name} has format {found}; this version reads {version}.")
        return msgspec.json.decode(value, type=kind)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is damaged: {error}.") from error
