"""The formats, by the ending of a file's name. A new one is a module here, and a row below."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from sdgad_io.files.formats.arrow_tables import InMemory, MemoryTable
from sdgad_io.files.formats.csv_table import CsvTable, write_csv
from sdgad_io.files.formats.json_table import JsonTable, write_json
from sdgad_io.files.formats.parquet_table import ParquetTable, write_parquet
from sdgad_io.files.formats.table import Output, ReadOptions, Table

Origin = Path | InMemory


class Format(NamedTuple):
    endings: tuple[str, ...]  # messages name the first
    read: Callable[[Path, ReadOptions], Table[Path]]
    write: Callable[[pa.Schema, Iterable[pa.RecordBatch], Output], None]
    gzip: bool  # whether .gz may follow


FORMATS = (
    Format((".csv",), CsvTable, write_csv, gzip=True),
    Format((".jsonl", ".ndjson", ".json"), JsonTable, write_json, gzip=True),
    Format((".parquet", ".pq", ".parq"), ParquetTable, write_parquet, gzip=False),
)


def format_of(path: Path) -> Format | None:
    name = path.name.lower().removesuffix(".gz")
    return next((format for format in FORMATS if name.endswith(format.endings)), None)


def open_table(origin: Origin, options: ReadOptions) -> Table[Any]:
    if isinstance(origin, InMemory):
        return MemoryTable(origin, options)
    format = format_of(origin)
    # Delimited text goes by many names: .tsv, .txt, .dat, .edges.
    return format.read(origin, options) if format else CsvTable(origin, options)
