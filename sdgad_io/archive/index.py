"""The one file that says what the archive holds. Replacing it is the archive's commit."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sdgad_core.durable import write_durably
from sdgad_io.values.parsing import EARLIEST
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping

FORMAT_VERSION = 2
INDEX_FILE = "index.json"
RESTORE = "Restore the whole folder from a backup, or move it away to start from what Kafka holds."

Name = Literal["interactions", "labels", "alerts", "requests", "erased"]
NAMES: tuple[Name, ...] = ("interactions", "labels", "alerts")  # the copies of topics
TABLES: tuple[Name, ...] = (*NAMES, "requests", "erased")  # and the memory of erasures


class Segment(Struct, frozen=True):
    """One Parquet file. Its times are of the column that retention goes by."""

    table: Name
    number: int
    rows: int
    oldest: int
    newest: int

    @property
    def file(self) -> str:
        return f"{self.table}/{self.number:010}.parquet"


class Log(Struct, frozen=True):
    """One life of a partition, within which an offset names one record."""

    name: str
    topic_id: str | None
    overlap: int = 0  # before this offset, a record may have been archived under another name


class LastRound(Struct, frozen=True):
    """When the last candidate was trained."""

    at: float = 0.0  # seconds since 1970, by the wall clock
    labels: int = 0  # `Index.labels`, then


class _Versioned(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION


class Index(_Versioned, frozen=True, kw_only=True):
    mapping: InputMapping
    segments: tuple[Segment, ...] = ()  # each table's in the order of their rows' arrival
    written: int = 0  # segments, ever: the next one's number
    logs: dict[str, Log] = {}  # each partition's present one
    offsets: dict[str, int] = {}  # the next to archive, by log
    superseded: dict[str, int] = {}  # likewise: rows from these offsets on are being removed
    labels: int = 0  # ever archived, on their own or in an interaction
    last_round: LastRound = LastRound()
    swept_until: int = EARLIEST  # in the ring service's archive: the end of its last window
    recent: tuple[int, ...] = ()  # the stream's latest times, as of the last complete catch-up
    tails: dict[str, tuple[int, ...]] = {}  # each partition's since then
    carried_out: int = 0  # the rows of `requests` and `erased` that every file reflects
    outdated: bool = False  # some files may have format 1's columns
    requests_unread: bool = False  # format 1 passed over requests to forget

    @classmethod
    def read(cls, folder: Path) -> "Index | None":
        path = folder / INDEX_FILE
        try:
            text = path.read_bytes()
            found = msgspec.json.decode(text, type=_Versioned).format_version
            if found not in range(1, FORMAT_VERSION + 1):
                raise UserError(f"{path} has format {found}; this version reads {FORMAT_VERSION}.")
            index = msgspec.json.decode(text, type=cls)
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {path}: {error}. {RESTORE}") from error
        if found == FORMAT_VERSION:
            return index
        return replace(index, format_version=FORMAT_VERSION, outdated=True, requests_unread=True)

    def write(self, folder: Path) -> None:
        write_durably(folder / INDEX_FILE, msgspec.json.encode(self))
