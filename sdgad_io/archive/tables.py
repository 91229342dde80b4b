"""The columns of the archive's three tables, and the way to and from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from schemas.mapping import InputMapping
from sdgad_core.layout import Layout, Records
from sdgad_io.archive.index import Name
from sdgad_io.columns import hash_words, to_rows
from sdgad_io.kafka.label_decoding import Labels
from sdgad_io.kafka.records import Partition
from sdgad_io.rows import Rows

TIME = pa.timestamp("us", "UTC")
# The column that retention goes by. A label's `as_of` is the newest event's time when it came.
CLOCKS: dict[Name, str] = {"interactions": "time", "labels": "as_of", "alerts": "time"}


def interactions(
    rows: Rows, labels: ArrayLike, layout: Layout, partition: Partition, offsets: ArrayLike
) -> pa.Table:
    columns = {
        "id": _text(rows.ids),
        "src": _text(rows.endpoints[:, 0]),
        "dst": _text(rows.endpoints[:, 1]),
        "time": pa.array(rows.events["time"].copy(), TIME),
        "label": _numbers(labels).cast(pa.int8()),
    }
    # In the order of their names, since the mapping's own order may change.
    for name, values in sorted(zip(layout.numeric, rows.events["numeric"].T, strict=True)):
        columns[f"numeric.{name}"] = _numbers(values)
    for name, words in sorted(zip(layout.categorical, rows.categories.T, strict=True)):
        columns[f"categorical.{name}"] = pa.array(words, pa.string(), mask=words == "")
    return _from(partition, offsets, columns)


def labels(found: Labels, as_of: int | None, partition: Partition) -> pa.Table:
    columns = {
        "id": _text(found.ids),
        "label": _numbers(found.labels).cast(pa.int8()),
        "labeled_at": pa.array(found.times, TIME),
        "as_of": pa.repeat(pa.scalar(as_of, TIME), len(found.ids)),
    }
    return _from(partition, found.offsets, columns)


def alerts(
    ids: Sequence[str], times: ArrayLike, partition: Partition, offsets: ArrayLike
) -> pa.Table:
    return _from(partition, offsets, {"id": _text(ids), "time": pa.array(times, TIME)})


def to_events(table: pa.Table, layout: Layout, bipartite: bool) -> Records:
    """By the same code that read them from the topic."""
    mapping = InputMapping(
        bipartite=bipartite,
        time_unit="us",
        numeric={name: f"numeric.{name}" for name in layout.numeric},
        categorical={name: f"categorical.{name}" for name in layout.categorical},
    )
    columns = {field: _values(table[field]).tolist() for field in mapping.fields}
    return to_rows(columns, mapping, layout, str)[0].events


def id_hashes(table: pa.Table) -> NDArray[np.int64]:
    return hash_words(_values(table["id"]).tolist())


def microseconds(column: pa.ChunkedArray) -> NDArray[np.int64]:
    return _values(column)


def label_values(table: pa.Table) -> NDArray[np.float32]:
    return _values(table["label"].cast(pa.float32()))


def _values(column: pa.ChunkedArray) -> NDArray[Any]:
    if column.type == TIME:
        column = column.cast(pa.int64())
    elif column.type == pa.string():
        column = pc.fill_null(column, "")
    values: NDArray[Any] = column.to_numpy()
    return values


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


def _numbers(values: ArrayLike) -> pa.Array:
    """NaN becomes null."""
    return pa.array(np.array(values, np.float64), from_pandas=True)
