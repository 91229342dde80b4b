"""A file's format, which the ending of its name gives."""

from enum import Enum
from pathlib import Path


class Format(Enum):
    CSV = (".csv",)
    JSON_LINES = (".jsonl", ".ndjson", ".json")
    PARQUET = (".parquet", ".pq", ".parq")


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_of(path: Path) -> Format | None:
    name = path.name.lower().removesuffix(".gz")
    return next((format for format in Format if name.endswith(format.value)), None)
