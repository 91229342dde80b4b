"""Dead letters as lines of JSON, which can be mended and read back."""

import base64
import json
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from sdgad_io.dead_letters.letters import DeadLetter
from sdgad_schemas.errors import UserError

_NULL = Raw(b"null")


class _Mended(Struct):
    letter: str
    value: Raw = _NULL  # raw, so that the numbers in an object keep their spelling
    value_base64: bytes | None = None


def to_line(letter: DeadLetter) -> str:
    """All in ASCII, so that a terminal obeys none of it."""
    text = letter.text
    return json.dumps(
        {
            "letter": letter.name,
            "time": f"{letter.time:%Y-%m-%dT%H:%M:%SZ}",
            "reason": letter.reason,
            "error": letter.error,
            "origin": letter.origin and str(letter.origin),
            "truncated_from": letter.truncated_from,
            "resubmitted": letter.resubmitted,
            "value": text,
            "value_base64": base64.b64encode(letter.value).decode() if text is None else None,
        }
    )


def read_mended(path: Path) -> dict[str, bytes]:
    """The new value of each letter that the file names."""
    try:
        lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    mended = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            found = msgspec.json.decode(line, type=_Mended)
            if found.letter in mended:
                raise ValueError(f"the letter {found.letter!r} is there twice")
            mended[found.letter] = _value(found)
        except (ValueError, RecursionError) as error:
            raise UserError(f"Cannot use line {number} of {path}: {error}.") from error
    return mended


def _value(found: _Mended) -> bytes:
    value = bytes(found.value)
    if (found.value == _NULL) == (found.value_base64 is None):
        raise ValueError("it needs either `value` or `value_base64`")
    if found.value_base64 is not None:
        return found.value_base64
    if value.startswith(b"{"):
        return value
    if value.startswith(b'"'):
        return msgspec.json.decode(value, type=str).encode()
    raise ValueError("`value` must be text or an object")
