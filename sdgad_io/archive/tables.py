"""The columns of the archive's tables, and the way to and from them."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from sdgad_core.events.layout import Layout, Records
from sdgad_io.archive.index import TableName
from sdgad_io.kafka.records import ConsumerRecord, Partition
from sdgad_io.serializers.label_decoder import DecodedLabels
from sdgad_io.serializers.reports import DecodedReports, NamedReports
from sdgad_io.values.columns import ColumnReader, read_nodes, to_rows
from sdgad_io.values.hashing import hash_words
from sdgad_io.values.rows import Objects, Rows
from sdgad_schemas.settings.mapping import InputMapping

TIME = pa.timestamp("us", "UTC")
# The column that retention goes by. A label's `as_of` is the newest event's time when it came.
RETENTION_COLUMNS: dict[TableName, str] = {
    "interactions": "time",
    "labels": "as_of",
    "reports": "time",
    "alerts": "time",
    "decisions": "time",
    "requests": "sent_at",
    "erased": "sent_at",
}
_IDENTIFYING = ("id", "src", "dst", "time", "label", "labeled_at", "offset")


def mapped_columns(table: TableName, mapping: InputMapping) -> dict[str, pa.DataType]:
    """Those that a table has for the mapping's features and entities."""
    entities = dict.fromkeys(entity_columns(mapping), pa.string())
    if table != "interactions":
        return entities if table == "reports" else {}
    numbers = {f"numeric.{name}": pa.float64() for name in mapping.numeric}
    return numbers | {f"categorical.{name}": pa.string() for name in mapping.categorical} | entities


def entity_columns(mapping: InputMapping) -> list[str]:
    return [f"entities.{name}" for name in mapping.entities]


def interactions(
    rows: Rows,
    labels: ArrayLike,
    declined: ArrayLike,
    made_up: ArrayLike,
    layout: Layout,
    partition: Partition,
    offsets: ArrayLike,
    answers: Sequence[str | None] = (),
    warming: ArrayLike = False,
) -> pa.Table:
    """`answers` are the decisions that `serve` gave, if it sent any of these."""
    columns = {
        "id": _text(rows.ids),
        "src": _text(rows.endpoints[:, 0]),
        "dst": _optional(rows.endpoints[:, 1]),
        "time": pa.array(rows.events["time"].copy(), TIME),
        "label": _numbers(labels).cast(pa.int8()),
    }
    # In the order of their names, since the mapping's own order may change.
    for name, numbers in sorted(zip(layout.numeric, rows.events["numeric"].T, strict=True)):
        columns[f"numeric.{name}"] = _numbers(numbers)
    for name, words in sorted(zip(layout.categorical, rows.categories.T, strict=True)):
        columns[f"categorical.{name}"] = _optional(words)
    table = _from(partition, offsets, columns | _entities(layout, rows.entities))
    table = table.append_column("declined", _numbers(declined).cast(pa.bool_()))
    table = table.append_column("made_up", pa.array(made_up, pa.bool_()))
    table = table.append_column("warming", pa.array(np.full(len(table), warming, bool)))
    return table.append_column(
        "answer", _text(answers) if answers else pa.nulls(len(table), pa.string())
    )


def labels(found: DecodedLabels, as_of: int | None, partition: Partition) -> pa.Table:
    columns = {
        "id": _text(found.ids),
        "label": _numbers(found.labels).cast(pa.int8()),
        "labeled_at": pa.array(found.times, TIME),
        "as_of": pa.repeat(pa.scalar(as_of, TIME), len(found.ids)),
    }
    return _from(partition, found.offsets, columns)


def reports(found: DecodedReports, layout: Layout, partition: Partition) -> pa.Table:
    rows, ids, endpoints, entities = found.named
    columns = {
        "id": _text(ids),
        "src": _optional(endpoints[:, 0]),
        "dst": _optional(endpoints[:, 1]),
        "time": pa.array(rows["time"].copy(), TIME),
        "label": pa.array(rows["fraud"].astype(np.int8)),
        "labeled_at": pa.array(rows["labeled_at"].copy(), TIME),
    }
    return _from(partition, found.offsets, columns | _entities(layout, entities))


def decisions(
    ids: Sequence[str],
    times: ArrayLike,
    details: dict[str, pa.Array],
    partition: Partition,
    offsets: ArrayLike,
) -> pa.Table:
    return _from(partition, offsets, {"id": _text(ids), "time": pa.array(times, TIME), **details})


def with_origin(table: pa.Table, log: str, records: Sequence[ConsumerRecord]) -> pa.Table:
    """The rows are of some of these records."""
    sent_at = pa.array(sending_times(records, table["offset"].to_numpy()), TIME)
    return table.append_column("log", pa.repeat(log, len(table))).append_column("sent_at", sent_at)


def sending_times(
    records: Sequence[ConsumerRecord], offsets: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Kafka's timestamps. Now stands in for one that is missing, or ahead of the clock."""
    now = time.time_ns() // 1000
    places = np.searchsorted([record.offset for record in records], offsets)
    stamps = np.array([record.timestamp for record in records], np.int64)[places]
    return np.where((stamps < 0) | (stamps > now // 1000), now, 1000 * stamps)


def came_from(partition: Partition) -> pc.Expression:
    return (pc.field("topic") == partition.topic) & (pc.field("partition") == partition.number)


def from_others(table: pa.Table) -> pa.Table:
    """Without the trainer's own reports, which only echo labels."""
    return table.filter(~pc.field("ours")) if "ours" in table.column_names else table


def count_labels(table: pa.Table) -> int:
    return pc.count(from_others(table)["label"]).as_py() if "label" in table.column_names else 0


def fingerprints(table: pa.Table) -> NDArray[np.int64]:
    """Equal for two readings of one record."""
    columns = (table[name] for name in _IDENTIFYING if name in table.column_names)
    words = (column.cast(pa.int64()) if column.type == TIME else column for column in columns)
    texts = (pc.fill_null(column.cast(pa.string()), "") for column in words)
    return hashes(pc.binary_join_element_wise(*texts, "\n"))


def to_events(table: pa.Table, layout: Layout, bipartite: bool) -> Records:
    """By the same code that read them from the topic."""
    mapping = _mapping(layout, bipartite)
    columns = {field: values(table[field]).tolist() for field in mapping.fields}
    return to_rows(columns, mapping, layout, str)[0].events


def to_reports(table: pa.Table, layout: Layout, bipartite: bool) -> NamedReports:
    """Each is due as soon as its label's time and its payment's allow."""
    mapping, rows = _mapping(layout, bipartite), np.empty(len(table), layout.report)
    fields = ("src", "dst", *mapping.entities.values())
    reader = ColumnReader({field: values(table[field]).tolist() for field in fields})
    endpoints, entities = read_nodes(reader, mapping, layout, rows)
    rows["id"], rows["fraud"] = hashes(table["id"]), label_values(table) == 1
    rows["time"], rows["labeled_at"] = microseconds(table["time"]), values(table["labeled_at"])
    rows["due"] = np.maximum(rows["time"], rows["labeled_at"])
    return NamedReports(rows, values(table["id"]), endpoints, entities)


def hashes(words: pa.ChunkedArray) -> NDArray[np.int64]:
    return hash_words(values(words).tolist())


def among(found: NDArray[np.int64], ascending: NDArray[np.int64]) -> NDArray[np.bool_]:
    """As `np.isin`, without sorting the second, which must not be empty, at each call."""
    return np.asarray(ascending.take(ascending.searchsorted(found), mode="clip") == found)


def microseconds(column: pa.ChunkedArray) -> NDArray[np.int64]:
    return values(column)


def label_values(table: pa.Table, column: str = "label") -> NDArray[np.float32]:
    return values(table[column].cast(pa.float32()))


def values(column: pa.ChunkedArray) -> NDArray[Any]:
    """Times are in microseconds, and missing text is empty."""
    if column.type == TIME:
        column = column.cast(pa.int64())
    elif column.type == pa.string():
        column = pc.fill_null(column, "")
    return np.asarray(column.to_numpy())


def _mapping(layout: Layout, bipartite: bool) -> InputMapping:
    """Of the archive's own columns."""
    return InputMapping(
        bipartite=bipartite,
        time_unit="us",
        numeric={name: f"numeric.{name}" for name in layout.numeric},
        categorical={name: f"categorical.{name}" for name in layout.categorical},
        entities={name: f"entities.{name}" for name in layout.entities},
    )


def _entities(layout: Layout, words: Objects) -> dict[str, pa.Array]:
    by_name = sorted(zip(layout.entities, words.T, strict=True))
    return {f"entities.{name}": _optional(column) for name, column in by_name}


def _from(partition: Partition, offsets: ArrayLike, columns: dict[str, pa.Array]) -> pa.Table:
    size = len(columns["id"])
    origin = {
        "topic": pa.repeat(partition.topic, size),
        "partition": pa.repeat(pa.scalar(partition.number, pa.int32()), size),
        "offset": pa.array(offsets, pa.int64()),
    }
    return pa.table(columns | origin)


def _text(words: ArrayLike | Sequence[str | None]) -> pa.Array:
    return pa.array(words, pa.string())


def _optional(words: Objects) -> pa.Array:
    """Empty text becomes null."""
    return pa.array(words, pa.string(), mask=words == "")


def _numbers(numbers: ArrayLike) -> pa.Array:
    """NaN becomes null."""
    return pa.array(np.array(numbers, np.float64), from_pandas=True)
