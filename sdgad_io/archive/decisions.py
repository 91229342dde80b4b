"""The rows of the `decisions` and `alerts` tables, which have the same columns.

An alert is the only record of a `review` that no rule and no `serve` had a part in.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from sdgad_io.values.json_records import Record
from sdgad_schemas.messages.alerts import Unit
from sdgad_schemas.policy import ActionName


class _Column(NamedTuple):
    read_as: Any
    stored_as: pa.DataType
    default: Any = None  # what an alert from before there were policies meant


_TEXT, _NUMBER = _Column(str | None, pa.string()), _Column(Unit | None, pa.float64())
_FLAG = _Column(bool, pa.bool_(), False)
_COLUMNS = {
    "src": _TEXT,
    "dst": _TEXT,
    "decision": _Column(ActionName, pa.string(), "review"),
    "served": _FLAG,
    "rule": _TEXT,
    "rules": _Column(list[str], pa.list_(pa.string()), []),
    "held_from": _Column(ActionName | None, pa.string()),
    "holdout": _NUMBER,
    "windows": _Column(dict[str, float | None], pa.string(), {}),
    "score": _NUMBER,
    "threshold": _NUMBER,
    "flagged": _Column(bool, pa.bool_(), True),
    "reasons": _Column(list[Record], pa.string(), []),
    "model": _TEXT,
    "policy": _TEXT,
    "stale": _FLAG,
    "repeat": _FLAG,
}
_AS_JSON = "windows", "reasons"
# An approval that no rule matched says no more than its payment's own row.
WORTH_KEEPING = (pc.field("decision") != "approve") | (pc.list_value_length(pc.field("rules")) > 0)


def columns(records: Sequence[Record]) -> dict[str, pa.Array]:
    """Beside the id and the time. A record counts even if some of these cannot be read."""
    found = {}
    for name, column in _COLUMNS.items():
        values = _read([record.get(name, column.default) for record in records], column)
        found[name] = pa.array(map(_json, values) if name in _AS_JSON else values, column.stored_as)
    return found


def unpacked(row: Record) -> Record:
    """Of any table."""
    return row | {name: msgspec.json.decode(row[name]) for name in _AS_JSON if name in row}


def gives_reason_on(entity: str) -> pc.Expression:
    return pc.match_substring(pc.field("reasons"), f'"field":{_json(entity)}')


def without_reasons_on(entity: str, ids: Collection[str], rows: pa.Table) -> pa.Table:
    """In the rows with these ids. Such a reason has the last four characters of its value."""

    def others(reasons: str) -> str:
        return _json([one for one in msgspec.json.decode(reasons) if one.get("field") != entity])

    given = zip(rows["id"].to_pylist(), rows["reasons"].to_pylist(), strict=True)
    kept = pa.array([others(text) if id_ in ids else text for id_, text in given], pa.string())
    return rows.set_column(rows.column_names.index("reasons"), "reasons", kept)


def _read(values: list[Any], column: _Column) -> list[Any]:
    try:
        return msgspec.convert(values, list[column.read_as])  # type: ignore[name-defined]
    except msgspec.ValidationError:
        if len(values) == 1:
            return [column.default]
        return [_read([value], column)[0] for value in values]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
