"""Kafka Connect's JSON envelope, in which each record carries its own schema."""

from base64 import b64decode
from contextlib import suppress
from typing import Any

from sdgad_io.serializers import logical_types
from sdgad_io.serializers.errors import Undecodable
from sdgad_io.values.columns import Fault
from sdgad_io.values.json_records import Record

_BAD_SCHEMA = Fault("bad_envelope", "the record", "has a malformed Kafka Connect schema")


def is_envelope(record: Record) -> bool:
    if len(record) != 2 or not isinstance(record.get("payload", 0), dict | None):
        return False
    schema = record.get("schema", 0)
    return schema is None or (
        isinstance(schema, dict) and schema.get("type") == "struct" and "fields" in schema
    )


def with_types(value: Any, schema: Record) -> Any:
    """`value`, changed in place, with what its logical types mean."""
    try:
        return _typed(value, schema)
    except (AttributeError, KeyError, TypeError):
        raise Undecodable(_BAD_SCHEMA) from None


def _typed(value: Any, schema: Record) -> Any:
    name = schema.get("name")
    if name == logical_types.CONNECT_DECIMAL:
        return logical_types.decimal(value, (schema.get("parameters") or {}).get("scale"))
    if name in logical_types.CONNECT:
        return logical_types.CONNECT[name](value)
    if isinstance(value, dict):
        for field in schema.get("fields", ()):
            if (inner := value.get(field["field"])) is not None:
                value[field["field"]] = _typed(inner, field)
        if "values" in schema:
            return {key: _typed(inner, schema["values"]) for key, inner in value.items()}
    elif isinstance(value, list) and "items" in schema:
        return [_typed(item, schema["items"]) for item in value]
    elif schema.get("type") == "bytes" and isinstance(value, str):
        with suppress(ValueError):
            return b64decode(value, validate=True)
    return value
