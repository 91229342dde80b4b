"""CSV, Parquet and JSON Lines files, read and written in bounded memory."""

from sdgad_io.files.event_file import EventFile
from sdgad_io.files.messages import read_messages
from sdgad_io.files.writing import (
    check_output,
    check_page,
    write_page,
    write_scores,
    write_table,
)

__all__ = [
    "EventFile",
    "check_output",
    "check_page",
    "read_messages",
    "write_page",
    "write_scores",
    "write_table",
]
