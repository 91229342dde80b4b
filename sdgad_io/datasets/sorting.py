"""Puts any number of events in the order in which they are scored, on disk."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sdgad_core.events.layout import Records
from sdgad_schemas.errors import UserError

_MEMORY_LIMIT = "384MB"
_THREADS = 2


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="sdgad-") as folder:
        yield Path(folder)


@contextmanager
def spilling(folder: Path) -> Iterator[None]:
    """Names the cause where the scratch folder's disk is full."""
    try:
        yield
    except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise UserError(
            f"Cannot sort the events in {folder.parent}: {error}. "
            "Make room there or, for a command on a file, set TMPDIR."
        ) from error


def with_keys(events: Records, positions: NDArray[np.int64], **payload: pa.Array) -> pa.RecordBatch:
    keys = {"time": events["time"], "hash": events["id"], "position": positions}
    return pa.record_batch(keys | payload)


def in_time_order(
    batches: Iterable[pa.RecordBatch], folder: Path, size: int
) -> Iterator[pa.RecordBatch]:
    """The payload of batches made by `with_keys`, by time and then id hash."""
    unsorted = folder / "unsorted.arrow"
    rest = iter(batches)
    first = next(rest)
    with pa.OSFile(str(unsorted), "w") as stream, pa.ipc.new_stream(stream, first.schema) as writer:
        for batch in chain([first], rest):
            writer.write_batch(batch)
    config: dict[str, str | bool | int | float | list[str]] = {
        "memory_limit": _MEMORY_LIMIT,
        "threads": _THREADS,
        "temp_directory": str(folder / "sort"),
        "autoinstall_known_extensions": False,
    }
    with duckdb.connect(config=config) as database, pa.OSFile(str(unsorted)) as stream:
        database.execute("SET enable_progress_bar = false")
        database.register("events", pa.ipc.open_stream(stream))
        yield from database.sql(
            "SELECT * EXCLUDE (time, hash, position) FROM events ORDER BY time, hash, position"
        ).to_arrow_reader(size)
    unsorted.unlink()
