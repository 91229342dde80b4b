"""A text file's lines, whether or not it is gzipped."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path

from sdgad_io.files.formats.table import MAX_ROW, excerpt
from sdgad_schemas.errors import UserError

_BLOCK = 1 << 16  # characters
_BOM = "\ufeff"


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_blocks(path: Path) -> Iterator[tuple[list[str], int]]:
    """Some whole lines at a time, with their endings, and how many characters they have."""
    count = 0
    for block in _texts(path):
        lines = io.StringIO(block, newline="").readlines()
        count += len(lines)
        if len(lines[-1].rstrip("\r\n")) > MAX_ROW:  # only the last can outgrow a block
            raise UserError(f"{path}, line {count}: it is longer than {MAX_ROW:,} characters.")
        if _BOM in block:  # from saving a file twice, or joining two
            lines = [line.lstrip(_BOM) for line in lines]
        yield lines, len(block)


def _texts(path: Path) -> Iterator[str]:
    """From UTF-8, UTF-16 or UTF-32. Each ends with a line's end, unless that line is too long."""
    try:
        with gzip.GzipFile(path) if is_gzipped(path) else path.open("rb") as stream:
            text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), newline="")
            while block := text.read(_BLOCK):
                yield block + text.readline(MAX_ROW + len("\r\n"))
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise UserError(
            f"{path} is not UTF-8 text, near {excerpt(repr(near), 200)}. Save it as CSV in "
            "UTF-8 or, if it is gzipped or Parquet, end its name with .gz or .parquet."
        ) from error
    except gzip.BadGzipFile as error:
        raise UserError(f"{path} is named .gz, but is damaged or not gzipped: {error}.") from error
    except (EOFError, zlib.error) as error:
        raise UserError(f"{path} is truncated or damaged: {error}.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
