"""One partition of the table on the local disk, which is only ever a copy of the changelog."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import rocksdict
import structlog
from faust.stores import rocksdb

from sdgad_io.topics.configs import TOMBSTONES_KEPT_MS
from sdgad_processors.neighborhoods.table import Change
from sdgad_processors.runtime.stage import OwnershipLost
from sdgad_schemas.errors import UserError

# An older copy could have missed tombstones that are gone, and would bring their accounts back.
_STALE_AFTER = TOMBSTONES_KEPT_MS / 1000 / 2
_WRITTEN_AT = b"__sdgad\0written_at__"
# RocksDB's errors have one type, so their words must tell a bad copy from a bad disk.
_DAMAGE = ("Corruption", "No such file", "NotFound", "Invalid argument")

# The changelog is the log. A crash loses a write together with its offset, and it is read again.
_UNLOGGED: Any = rocksdict.WriteOptions()  # its stubs take properties for methods
_UNLOGGED.disable_wal = True
_UNLOGGED.no_slowdown = True  # on a full disk, RocksDB itself can wait for ever
_LONGEST_STALL = 120.0
_LEAST_ROOM = 32 << 20  # a write buffer's

log = structlog.get_logger()


class TablePartition:
    """The `StateTable` that a neighborhoods stage is given."""

    def __init__(self, store: rocksdb.Store, number: int) -> None:
        self._store = store
        self._number = number
        self._path = store.partition_path(number)

    def applied(self) -> int | None:
        """A copy that is damaged or stale is dropped here, and so holds nothing."""
        with suppress(OwnershipLost):
            offset, written_at = self.get([self._store.offset_key, _WRITTEN_AT])
            if offset and time.time() - int(written_at or 0) < _STALE_AFTER:
                return int(offset)
            if offset:
                self.discard("it has not been written for days")
        return None

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        with self._database() as database:
            values: list[bytes | None] = database.get(keys) if keys else []
            return values

    def scan(self, start: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        options: Any = rocksdict.ReadOptions()
        options.fill_cache(False)
        found: list[tuple[bytes, bytes]] = []
        with self._database() as database:
            cursor = database.iter(options)
            try:
                cursor.seek(start)
                while cursor.valid() and len(found) < limit:
                    if (key := cursor.key()) not in (self._store.offset_key, _WRITTEN_AT):
                        found.append((key, cursor.value()))
                    cursor.next()
                cursor.status()
            finally:
                del cursor  # it would keep a damaged database open
        return found

    def write(
        self, records: Iterable[Change], applied: int, cleared: Iterable[tuple[bytes, bytes]] = ()
    ) -> None:
        changes = [
            *records,
            (self._store.offset_key, str(applied).encode()),
            (_WRITTEN_AT, str(int(time.time())).encode()),
        ]
        ranges = list(cleared)
        deadline = time.monotonic() + _LONGEST_STALL
        with self._database() as database:
            while not _written(database, changes, ranges):
                if shutil.disk_usage(self._path).free < _LEAST_ROOM:
                    raise OSError("No space left on device")
                if time.monotonic() > deadline:
                    raise OSError(f"it has taken no write for {_LONGEST_STALL:g} s")
                time.sleep(0.05)
            if ranges:  # in a write buffer, they turn its bloom filter off
                database.flush(wait=False)

    def discard(self, reason: str) -> None:
        log.warning("restoring local state from the changelog", path=str(self._path), reason=reason)
        if (database := self._store._dbs.pop(self._number, None)) is not None:
            with suppress(Exception):  # it reports its damage once more
                database.close()
        shutil.rmtree(self._path, ignore_errors=True)

    @contextmanager
    def _database(self) -> Iterator[Any]:
        # Not kept: Faust closes a revoked partition's database by dropping its last reference.
        try:
            yield self._store._db_for_partition(self._number)
        except Exception as error:  # noqa: BLE001
            if not any(words in str(error) for words in _DAMAGE):
                raise UserError(
                    f"Cannot use the state in {self._path}: {error}. Mend the disk or free some "
                    "space, and start again. Nothing is lost: Kafka has all of it."
                ) from None
            self.discard(str(error))
            raise OwnershipLost("its local state was damaged") from None


def _written(database: Any, changes: list[Change], cleared: list[tuple[bytes, bytes]]) -> bool:
    """False while RocksDB's own work is behind."""
    batch = rocksdict.WriteBatch(raw_mode=True)
    for key, value in changes:
        if value is None:
            batch.delete(key)
        else:
            batch.put(key, value)
    for start, end in cleared:
        batch.delete_range(start, end)
    try:
        database.write(batch, _UNLOGGED)
    except Exception as error:
        if "Write stall" in str(error):
            return False
        raise
    return True


def remove_stale_copies(store: rocksdb.Store, partitions: int) -> None:
    """Those of partitions that have moved away. They hold accounts that may since be erased."""
    for number in set(range(partitions)) - set(store._dbs):
        with suppress(OSError):
            if time.time() - (path := store.partition_path(number)).stat().st_mtime > _STALE_AFTER:
                shutil.rmtree(path)


def bytes_in(folder: Path) -> int:
    total = 0
    with suppress(OSError):
        for file in folder.glob("*.db/*"):
            with suppress(OSError):  # compaction has just removed it
                total += file.stat().st_size
    return total
