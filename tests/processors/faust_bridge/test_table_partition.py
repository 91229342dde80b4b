"""A state partition on real RocksDB."""

import os
import time
from types import SimpleNamespace

import pytest
from faust.stores.rocksdb import Store

from sdgad_processors.faust_bridge import table_partition
from sdgad_processors.faust_bridge.rocksdb_table import _Options
from sdgad_processors.faust_bridge.table_partition import TablePartition, remove_stale_copies
from sdgad_processors.runtime.stage import OwnershipLost
from sdgad_schemas.errors import UserError

RECORDS = {b"%08d" % n: os.urandom(100) for n in range(2000)}
DAY = 86_400


class Folder(SimpleNamespace):
    """Faust's store, without the app around it."""

    offset_key, read_only = Store.offset_key, False
    _db_for_partition, _open_for_partition = Store._db_for_partition, Store._open_for_partition

    def partition_path(self, number):
        return self.path / f"{number}.db"


@pytest.fixture
def store(tmp_path):
    store = Folder(path=tmp_path, _dbs={}, rocksdb_options=_Options(8 << 20))
    TablePartition(store, 0).write(RECORDS.items(), applied=7)
    store._dbs.pop(0).close()
    return store


def test_a_scan_goes_on_where_it_stopped_and_finds_only_accounts(store):
    table = TablePartition(store, 0)
    table.write([(b"00000001", None)], applied=8)
    first = table.scan(b"", 3)
    assert [key for key, _ in first] == [b"00000000", b"00000002", b"00000003"]
    assert len(table.scan(first[-1][0] + b"\0", 5000)) == len(RECORDS) - 4
    assert table.applied() == 8


def test_a_range_of_keys_is_cleared_after_the_same_writes_records(store):
    table = TablePartition(store, 0)
    table.write([(b"00000001a", b"new")], applied=8, cleared=[(b"00000001", b"00000003")])
    assert [key for key, _ in table.scan(b"", 2)] == [b"00000000", b"00000003"]


@pytest.mark.parametrize("name", ["*.sst", "MANIFEST-*", "CURRENT"])
def test_a_copy_that_will_not_open_is_emptied(store, name):
    next(store.partition_path(0).glob(name)).unlink()
    table = TablePartition(store, 0)
    assert table.applied() is None
    table.write([(b"a", b"b")], applied=1)
    assert table.scan(b"", 9) == [(b"a", b"b")]


@pytest.mark.parametrize("read", [lambda t: t.get(list(RECORDS)), lambda t: t.scan(b"", 5000)])
def test_damage_that_shows_later_ends_the_owner_and_the_next_starts_empty(store, read):
    with next(store.partition_path(0).glob("*.sst")).open("r+b") as file:
        file.seek(50_000)
        file.write(b"damage")
    assert TablePartition(store, 0).applied() == 7
    with pytest.raises(OwnershipLost):
        read(TablePartition(store, 0))
    assert TablePartition(store, 0).applied() is None


def test_a_disk_that_cannot_be_written_is_an_error_and_is_left_alone(store):
    store.partition_path(1).write_text("in the way")
    with pytest.raises(UserError, match="Cannot use the state in"):
        TablePartition(store, 1).applied()
    assert store.partition_path(1).exists()


def test_a_copy_that_may_have_missed_tombstones_is_not_used(store, monkeypatch):
    for days, applied in (3, 7), (4, None):
        later = time.time() + days * DAY
        monkeypatch.setattr(
            table_partition, "time", SimpleNamespace(time=lambda later=later: later)
        )
        assert TablePartition(store, 0).applied() == applied
    assert TablePartition(store, 0).scan(b"", 9) == []


def test_only_old_copies_of_partitions_that_moved_away_are_removed(store):
    for number in 1, 2:
        TablePartition(store, number).write([], applied=0)
    store._dbs.pop(2).close()
    for number in 0, 1:
        os.utime(store.partition_path(number), (0, time.time() - 4 * DAY))
    remove_stale_copies(store, 4)
    assert sorted(path.name for path in store.path.iterdir()) == ["1.db", "2.db"]


def test_a_write_that_waits_on_a_full_disk_is_an_error(store, monkeypatch):
    monkeypatch.setattr(table_partition, "_written", lambda *_: False)
    monkeypatch.setattr(table_partition.shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    with pytest.raises(UserError, match="No space left on device"):
        TablePartition(store, 0).write([(b"00000001", None)], applied=8)
