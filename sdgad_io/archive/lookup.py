"""One id's rows in an archive, whose trainer may be at work. It takes no lock and never writes."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa

from sdgad_io.archive import decisions
from sdgad_io.archive.id_index import IdIndex
from sdgad_io.archive.index import TOPIC_TABLES, Index
from sdgad_io.archive.reader import ArchiveReader
from sdgad_io.archive.upgrade import completed
from sdgad_io.values.hashing import hash_words
from sdgad_io.values.json_records import Record
from sdgad_io.values.parsing import EARLIEST
from sdgad_schemas.errors import UserError

_RETRIES = 10


@dataclass
class Evidence:
    """What is on record for an id. A row may be there twice, from the archive and its topic."""

    id: str
    rows: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))  # by table
    not_searched: list[str] = field(default_factory=list)
    complete_since: int = EARLIEST  # a decision that was sent earlier may not have been found
    alerting_from: int = EARLIEST  # an earlier event's alert was withheld, and left no record
    erased: bool = False  # a payment with this id has been
    forgotten: dict[int, int] = field(default_factory=dict)  # by node, when that was last asked

    def add(self, table: str, rows: pa.Table) -> None:
        self.rows[table] += map(decisions.unpacked, rows.to_pylist())


def search_archive(folder: Path, id_: str) -> tuple[Evidence, Index | None]:
    for attempt in count():
        if not (index := Index.read(folder)):
            break
        try:
            return _search(ArchiveReader(folder, index), id_), index
        except UserError:  # the trainer may have merged or rewritten a file meanwhile
            if attempt == _RETRIES or Index.read(folder) == index:
                raise
    return Evidence(id_, not_searched=[f"an archive: {folder} has none (--data-dir)"]), None


def _search(archive: ArchiveReader, id_: str) -> Evidence:
    evidence, ids = Evidence(id_), hash_words([id_])
    for table in TOPIC_TABLES:
        for rows in IdIndex(archive).find(table, ids, None):
            evidence.add(table, rows if "sent_at" in rows.column_names else completed(table, rows))
    evidence.erased = any(np.isin(ids, p["event"]) for p in archive.scan("erased", ["event"]))
    return evidence
