"""Writes tables by their file's ending. A file appears whole or not at all."""

import gzip
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from sdgad_core.decision import decide
from sdgad_io.files.formats.endings import Format, format_of, is_gzipped
from sdgad_io.progress import Advance, Progress, silent
from sdgad_schemas.errors import UserError

_BATCH_ROWS = 65_536
_SIGN = r"[=+\-@＝＋－＠]"
_FORMULA = rf"^([\t\r]|\s*{_SIGN})"
# A spreadsheet that expects semicolons or tabs starts a cell after one, whatever our quotes say.
_INNER_FORMULA = rf'([;\t\r\n])([ "]*{_SIGN})'
_NUMBER = r"^[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?$"
_NEEDS_QUOTES = '[",\r\n]'

Stream = IO[bytes] | gzip.GzipFile


def check_output(path: Path, reads: Path | None = None) -> Format:
    """Refuses now what would fail after the slow work, or would replace the file that it reads."""
    format = format_of(path)
    if format is None or (format is Format.PARQUET and is_gzipped(path)):
        endings = ".csv, .csv.gz, .jsonl, .jsonl.gz or .parquet"
        raise UserError(f"Cannot write {path}: its name must end with {endings}.")
    _check_place(path, reads)
    return format


def check_page(path: Path, reads: Path) -> None:
    """`check_output` for an HTML page."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"Cannot write {path}: its name must end with .html.")
    _check_place(path, reads)


def write_table(
    table: pa.Table | Iterable[pa.RecordBatch], path: Path, progress: Progress = silent
) -> None:
    """`table` may be batches, of which there is at least one."""
    path = Path(path)
    write = _WRITERS[check_output(path)]
    total = None
    if isinstance(table, pa.Table):
        total, table = table.num_rows, table.to_batches(_BATCH_ROWS)
    batches = _counted(table, progress(f"Writing {path.name}", total))
    first = next(batches)
    with _replacing(path) as stream:
        write(first.schema, chain([first], batches), stream)


def write_scores(
    ids: Iterable[pa.Array], scores: NDArray[np.floating], threshold: float, path: Path
) -> int:
    """Writes `id,score,flagged`, and returns how many are flagged."""
    scores = scores.astype(np.float64)
    flagged = decide(scores, threshold)

    def batches() -> Iterator[pa.RecordBatch]:
        start = 0
        for some in ids:
            rows = slice(start, start := start + len(some))
            yield pa.record_batch({"id": some, "score": scores[rows], "flagged": flagged[rows]})

    write_table(batches(), path)
    return int(flagged.sum())


def write_page(page: str, path: Path) -> None:
    with _replacing(path) as stream:
        stream.write(page.encode())


def _check_place(path: Path, reads: Path | None) -> None:
    # Unlike `Path.exists`, this does not raise for a path that may not be looked at.
    exists = os.access(path, os.F_OK)
    if exists and not path.is_file():
        problem = "it is not a plain file"
    elif exists and reads and os.access(reads, os.F_OK) and path.samefile(reads):
        problem = "it is the input"
    elif not (os.access(path.parent, os.W_OK) and path.parent.is_dir()):
        problem = f"{path.parent} is missing, read-only or not a folder"
    else:
        return
    raise UserError(f"Cannot write {path}: {problem}.")


def _counted(batches: Iterable[pa.RecordBatch], advance: Advance) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch
        advance(len(batch))


@contextmanager
def _replacing(path: Path) -> Iterator[Stream]:
    partial = path.with_name(f".sdgad-{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            if is_gzipped(path):
                # Without a name or a time in it, the same table gives the same bytes.
                with gzip.GzipFile("", "wb", 4, stream, mtime=0) as zipped:
                    yield zipped
            else:
                yield stream
        partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        partial.unlink(missing_ok=True)


def _write_csv(schema: pa.Schema, batches: Iterable[pa.RecordBatch], stream: Stream) -> None:
    header = pa.record_batch([[name] for name in schema.names], schema.names)
    for batch in chain([header], batches):
        columns = [_defuse(c) if _is_text(c) else c for c in batch.columns]
        # Arrow quotes all text or none, and plain rows are kinder to `cut` and `grep`.
        awkward = (pc.match_substring_regex(c, _NEEDS_QUOTES) for c in columns if _is_text(c))
        style = "needed" if any(found.true_count for found in awkward) else "none"
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=style)
        pyarrow.csv.write_csv(pa.record_batch(columns, schema.names), stream, options)


def _write_json(schema: pa.Schema, batches: Iterable[pa.RecordBatch], stream: Stream) -> None:
    for batch in batches:
        stream.write(msgspec.json.Encoder().encode_lines(batch.to_pylist()))


def _write_parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch], stream: Stream) -> None:
    with pq.ParquetWriter(stream, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _defuse(text: pa.Array) -> pa.Array:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    if not pc.match_substring_regex(text, f"{_FORMULA}|{_INNER_FORMULA}").true_count:
        return text
    text = pc.replace_substring_regex(text, _INNER_FORMULA, r"\1'\2")
    formula = pc.match_substring_regex(text, _FORMULA)
    formula = pc.and_not(formula, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)


_WRITERS = {Format.CSV: _write_csv, Format.JSON_LINES: _write_json, Format.PARQUET: _write_parquet}
