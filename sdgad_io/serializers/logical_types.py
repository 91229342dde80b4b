"""Logical types: the bytes that mean a decimal, and the counts that mean a time."""

from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, cast

from sdgad_io.serializers.rejects import Undecodable
from sdgad_io.values.columns import Fault
from sdgad_io.values.json_records import Record

CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"

_MAX_SCALE = 1000  # PostgreSQL's largest
_MAX_DECIMAL_BYTES = 512
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BAD_SCHEMA = Fault("bad_envelope", "the record", "has a malformed Kafka Connect schema")

Convert = Callable[[Any], Any]


@dataclass(frozen=True)
class Unreadable:
    """It costs a record only if the mapping needs it: a table may well hold the date `infinity`."""

    raw: Any
    problem: str


class Composite(dict[str, Any]):
    """One value with parts that a mapping can name too, as in `amount.currency_code`."""

    def __init__(self, parts: Record, value: Any) -> None:
        self.update(parts)
        self.value = value


def decimal(unscaled: Any, scale: Any) -> Any:
    """From big-endian two's complement, in bytes or base64. A number is already its value."""
    if not isinstance(unscaled, str | bytes):
        return unscaled
    try:
        scale = int(scale)
    except (TypeError, ValueError, OverflowError):
        return Unreadable(unscaled, "is a decimal whose schema gives no scale")
    try:
        data = b64decode(unscaled, validate=True) if isinstance(unscaled, str) else unscaled
    except ValueError:
        return Unreadable(unscaled, "is a decimal that is not base64")
    if len(data) > _MAX_DECIMAL_BYTES or abs(scale) > _MAX_SCALE:
        return Unreadable(unscaled, "is a decimal with too many digits")
    digits = int.from_bytes(data, signed=True)
    # A whole number may be an id, which must not be spelled 1E+3.
    return Decimal(f"{digits}E-{scale}") if scale > 0 else digits * 10**-scale


def variable_decimal(parts: Any) -> Any:
    if not isinstance(parts, dict) or "value" not in parts:
        return parts
    return Composite(parts, decimal(parts["value"], parts.get("scale")))


def timestamp(count: Any, per_second: int) -> Any:
    if type(count) is not int:
        return count
    try:
        return _EPOCH + timedelta(0, 0, count * 1_000_000 // per_second)
    except OverflowError:
        return Unreadable(count, "is outside the years 1700 to 2250")


def day(count: Any) -> Any:
    if type(count) is not int:
        return count
    try:
        return date(1970, 1, 1) + timedelta(count)
    except OverflowError:
        return Unreadable(count, "is outside the years 1700 to 2250")


_MILLIS, _MICROS, _NANOS = (partial(timestamp, per_second=10**digits) for digits in (3, 6, 9))

AVRO: dict[str, Convert] = {
    "date": day,
    "timestamp-millis": _MILLIS,
    "timestamp-micros": _MICROS,
    "timestamp-nanos": _NANOS,
    "local-timestamp-millis": _MILLIS,
    "local-timestamp-micros": _MICROS,
    "local-timestamp-nanos": _NANOS,
}
# Debezium's ZonedTimestamp is ISO 8601 text, and needs nothing.
CONNECT: dict[str, Convert] = {
    "org.apache.kafka.connect.data.Date": day,
    "org.apache.kafka.connect.data.Timestamp": _MILLIS,
    "io.debezium.time.Date": day,
    "io.debezium.time.Timestamp": _MILLIS,
    "io.debezium.time.MicroTimestamp": _MICROS,
    "io.debezium.time.NanoTimestamp": _NANOS,
    "io.debezium.data.VariableScaleDecimal": variable_decimal,
}


def apply_connect_schema(record: Record, schema: Record) -> Record:
    """`record`, changed in place, with what its logical types mean."""
    try:
        return cast(Record, _typed(record, schema))
    except (AttributeError, KeyError, TypeError):
        raise Undecodable(_BAD_SCHEMA) from None


def _typed(value: Any, schema: Record) -> Any:
    name = schema.get("name")
    if name == CONNECT_DECIMAL:
        return decimal(value, (schema.get("parameters") or {}).get("scale"))
    if name in CONNECT:
        return CONNECT[name](value)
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
