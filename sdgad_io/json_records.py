"""JSON records, from a topic or a file's lines, to columns."""

import json
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import msgspec

from sdgad_io.columns import Column, Fault

MAX_RECORD_BYTES = 1_000_000

Record = dict[str, Any]

_decode = msgspec.json.Decoder(Record).decode


def parse(texts: Sequence[bytes]) -> tuple[list[Record], dict[int, Fault]]:
    """One object for each text, empty where the text has a fault."""
    if max(map(len, texts), default=0) <= MAX_RECORD_BYTES:
        try:
            return list(map(_decode, texts)), {}
        except (ValueError, RecursionError):
            pass
    parsed = [_parse_one(text) for text in texts]
    faults = {row: found for row, found in enumerate(parsed) if isinstance(found, Fault)}
    return [{} if isinstance(found, Fault) else found for found in parsed], faults


def to_columns(records: Sequence[Record], fields: Iterable[str]) -> dict[str, Column]:
    """`a.b` names the key "a.b" or, in a record without one, "b" inside "a"."""
    return {
        field: [_nested(record, field) for record in records]
        if "." in field
        else list(map(dict.get, records, repeat(field)))
        for field in fields
    }


def _parse_one(text: bytes) -> Record | Fault:
    if len(text) > MAX_RECORD_BYTES:
        return Fault("too_large", "the record", f"is larger than {MAX_RECORD_BYTES} bytes")
    try:
        # Unlike msgspec, this reads the NaN and Infinity that Python producers write, so that
        # they count as a missing and an infinite value. Encoding it again refuses lone surrogates.
        record = json.loads(text.decode("utf-8-sig"))
        msgspec.json.encode(record)
    except (ValueError, RecursionError):
        return Fault("not_json", "the record", "is not valid JSON")
    if not isinstance(record, dict):
        return Fault("not_json", "the record", "is not a JSON object")
    return record


def _nested(record: Record, field: str) -> Any:
    if field in record:
        return record[field]
    found: Any = record
    for key in field.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    return found
