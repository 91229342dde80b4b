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
from sdgad_io.values.columns import to_rows
from sdgad_io.values.hashing import hash_words
from sdgad_io.values.rows import Rows
from sdgad_schemas.settings.mapping import InputMapping

TIME = pa.timestamp("us", "UTC")
# The column that retention goes by. A label's `as_of` is the newest event's time when it came.
RETENTION_COLUMNS: dict[TableName, str] = {
    "interactions": "time",
    "labels": "as_of",
    "alerts": "time",
    "requests": "sent_at",
    "erased": "sent_at",
}
_IDENTIFYING = ("id", "src", "dst", "time", "label", "labeled_at", "offset")


def interactions(
    rows: Rows,
    labels: ArrayLike,
    declined: ArrayLike,
    made_up: ArrayLike,
    layout: Layout,
    partition: Partition,
    offsets: ArrayLike,
) -> pa.Table:
    columns = {
        "id": _text(rows.ids),
        "src": _text(rows.endpoints[:, 0]),
        "dst": _text(rows.endpoints[:, 1]),
        "time": pa.array(rows.events["time"].copy(), TIME),
        "label": _numbers(labels).cast(pa.int8()),
    }
    # In the order of their names, since the mapping's own order may change.
    for name, numbers in sorted(zip(layout.numeric, rows.events["numeric"].T, strict=True)):
        columns[f"numeric.{name}"] = _numbers(numbers)
    for name, words in sorted(zip(layout.categorical, rows.categories.T, strict=True)):
        columns[f"categorical.{name}"] = pa.array(words, pa.string(), mask=words == "")
    table = _from(partition, offsets, columns)
    table = table.append_column("declined", _numbers(declined).cast(pa.bool_()))
    return table.append_column("made_up", pa.array(made_up, pa.bool_()))


def labels(found: DecodedLabels, as_of: int | None, partition: Partition) -> pa.Table:
    columns = {
        "id": _text(found.ids),
        "label": _numbers(found.labels).cast(pa.int8()),
        "labeled_at": pa.array(found.times, TIME),
        "as_of": pa.repeat(pa.scalar(as_of, TIME), len(found.ids)),
    }
    return _from(partition, found.offsets, columns)


def alerts(
    ids: Sequence[str],
    times: ArrayLike,
    models: Sequence[str],
    scores: ArrayLike,
    partition: Partition,
    offsets: ArrayLike,
) -> pa.Table:
    table = _from(partition, offsets, {"id": _text(ids), "time": pa.array(times, TIME)})
    versions = pa.array([model or None for model in models], pa.string())
    return table.append_column("model", versions).append_column("score", _numbers(scores))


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


def fingerprints(table: pa.Table) -> NDArray[np.int64]:
    """Equal for two readings of one record."""
    columns = (table[name] for name in _IDENTIFYING if name in table.column_names)
    words = (column.cast(pa.int64()) if column.type == TIME else column for column in columns)
    texts = (pc.fill_null(column.cast(pa.string()), "") for column in words)
    return hashes(pc.binary_join_element_wise(*texts, "\n"))


def to_events(table: pa.Table, layout: Layout, bipartite: bool) -> Records:
    """By the same code that read them from the topic."""
    mapping = InputMapping(
        bipartite=bipartite,
        time_unit="us",
        numeric={name: f"numeric.{name}" for name in layout.numeric},
        categorical={name: f"categorical.{name}" for name in layout.categorical},
    )
    columns = {field: values(table[field]).tolist() for field in mapping.fields}
    return to_rows(columns, mapping, layout, str)[0].events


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


def _from(partition: Partition, offsets: ArrayLike, columns: dict[str, pa.Array]) -> pa.Table:
    size = len(columns["id"])
    origin = {
        "topic": pa.repeat(partition.topic, size),
        "partition": pa.repeat(pa.scalar(partition.number, pa.int32()), size),
        "offset": pa.array(offsets, pa.int64()),
    }
    return pa.table(columns | origin)


def _text(words: ArrayLike) -> pa.Array:
    return pa.array(words, pa.string())


def _numbers(numbers: ArrayLike) -> pa.Array:
    """NaN becomes null."""
    return pa.array(np.array(numbers, np.float64), from_pandas=True)
