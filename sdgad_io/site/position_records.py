"""The bytes of any role's position: a JSON object whose last field is the checksum of the rest."""

from typing import TypeVar

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from sdgad_schemas.errors import UserError

FORMAT_VERSION = 2

_CHECKSUM = b',"checksum":'

Position = TypeVar("Position", bound=Struct)


class _Header(Struct):
    version: int
    checksum: str | None = None  # format 1 has none


def encode(position: Struct) -> bytes:
    return _with_checksum(b'{"version":%d,' % FORMAT_VERSION + msgspec.json.encode(position)[1:-1])


def decode(value: bytes, kind: type[Position], name: str = "A position record") -> Position:
    try:
        header = msgspec.json.decode(value, type=_Header)
        if header.version not in range(1, FORMAT_VERSION + 1):
            raise UserError(
                f"A position has format {header.version}; this version reads {FORMAT_VERSION}."
            )
        if header != _Header(1) and value != _with_checksum(value.rpartition(_CHECKSUM)[0]):
            raise ValueError("it does not match its checksum")
        return msgspec.json.decode(value, type=kind)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is damaged: {error}.") from error


def _with_checksum(fields: bytes) -> bytes:
    return b'%s%s"%s"}' % (fields, _CHECKSUM, xxh3_64_hexdigest(fields).encode())
