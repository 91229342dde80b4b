"""Debezium's envelope, which says what happened to a row."""

from sdgad_io.values.json_records import Record

_OPERATIONS = {
    "c": "insert",
    "r": "snapshot",
    "u": "update",
    "d": "delete",
    "t": "truncate",
    "m": "message",
}
_KEYS = {"op", "before", "after", "source", "transaction", "ts_ms", "ts_us", "ts_ns"}


def operation(record: Record) -> str | None:
    """None for a user's own record, where `op` may be `c` for credit and `after` a balance."""
    op = record.get("op")
    if not isinstance(op, str) or op not in _OPERATIONS:
        return None
    source, has_row = record.get("source"), "after" in record or "before" in record
    if isinstance(source, dict) and "connector" in source and "ts_ms" in source:
        beyond_doubt = has_row or op in "tm"
    else:
        beyond_doubt = has_row and record.keys() <= _KEYS
    return _OPERATIONS[op] if beyond_doubt else None
