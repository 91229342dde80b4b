"""A deleted record leaves RocksDB's files, even if nothing more is written."""

import os
from contextlib import suppress

from sdgad_processors.faust_bridge import rocksdb_table
from tests.kafka.harness.site import wait_until


def test_tending_removes_a_deleted_record_from_the_files_of_an_idle_database(tmp_path, monkeypatch):
    monkeypatch.setattr(rocksdb_table, "_MERGED_AFTER", {"ttl": "1"})
    database, record = rocksdb_table._Options(48 << 20).open(tmp_path), os.urandom(64)
    database[b"erased"], database[b"kept"] = record, b"record"
    database.compact_range(None, None)
    del database[b"erased"]

    def gone():
        with suppress(FileNotFoundError):
            return not any(record in file.read_bytes() for file in tmp_path.glob("*.sst"))

    assert not gone()
    wait_until(lambda: rocksdb_table.tend(database) or gone(), "the record to go")
    assert database[b"kept"] == b"record"
    database.close()
