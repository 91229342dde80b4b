"""Faust's RocksDB table, read and written in batches, and only after Kafka has committed.

A stock table writes RocksDB first and its changelog later, one key at a time, so a crash in
between counts events twice. Its recovery hangs on a changelog that ends in a commit marker.
"""

from collections.abc import Iterable
from typing import Any

import faust
import rocksdict
from faust.stores import rocksdb
from faust.tables import TableManager
from faust.types import TP

# The changelog is the log. A crash loses a write together with its offset, and it is read again.
_UNLOGGED: Any = rocksdict.WriteOptions()  # its stubs take properties for methods
_UNLOGGED.disable_wal = True


class _Options(rocksdb.RocksDBOptions):  # type: ignore[misc]
    """Faust gives each partition a 2 GiB cache and 192 MiB of write buffers."""

    def __init__(self, cache_bytes: int) -> None:
        super().__init__(use_rocksdict=True)
        # One for the process. Write buffers are charged to it, and may take half.
        self._cache = rocksdict.Cache(cache_bytes)
        self._buffers = rocksdict.WriteBufferManager.new_write_buffer_manager_with_cache(
            cache_bytes // 2, False, self._cache
        )

    def as_options(self) -> rocksdict.Options:
        blocks = rocksdict.BlockBasedOptions()
        blocks.set_block_cache(self._cache)
        blocks.set_cache_index_and_filter_blocks(True)
        blocks.set_bloom_filter(10, False)
        options = rocksdict.Options(raw_mode=True)
        options.create_if_missing(True)
        options.set_block_based_table_factory(blocks)
        options.set_compression_type(rocksdict.DBCompressionType.lz4())
        options.set_write_buffer_manager(self._buffers)
        options.set_write_buffer_size(32 << 20)
        options.set_memtable_whole_key_filtering(True)
        options.set_memtable_prefix_bloom_ratio(0.02)
        options.set_max_write_buffer_number(2)
        options.set_max_open_files(256)
        options.set_keep_log_file_num(2)
        return options


class TablePartition:
    """The `Table` that a neighborhoods stage is given."""

    def __init__(self, store: rocksdb.Store, number: int) -> None:
        self._store = store
        self._changelog = TP(store.table.changelog_topic_name, number)

    def applied(self) -> int | None:
        offset: int | None = self._store.persisted_offset(self._changelog)
        return offset

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        values: list[bytes | None] = self._database.get(keys) if keys else []
        return values

    def write(self, records: Iterable[tuple[bytes, bytes | None]], applied: int) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in records:
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        batch.put(self._store.offset_key, str(applied).encode())
        self._database.write(batch, _UNLOGGED)

    @property
    def _database(self) -> Any:
        # Not kept: Faust closes a revoked partition's database by dropping its last reference.
        return self._store._db_for_partition(self._changelog.partition)


def neighborhoods_table(app: faust.App, changelog: str, cache_bytes: int) -> rocksdb.Store:
    topic = app.topic(changelog, value_serializer="raw", acks=False)
    table = app.Table("neighborhoods", changelog_topic=topic, key_type=bytes, value_type=bytes)
    table.data.rocksdb_options = _Options(cache_bytes)
    return table.data


class Tables(TableManager):  # type: ignore[misc]
    """Leaves recovery to each partition's owner, which must fence its predecessor first."""

    async def on_start(self) -> None:
        await self._update_channels()

    def on_partitions_revoked(self, revoked: set[TP]) -> None:
        pass

    async def on_rebalance(self, *change: Any) -> None:
        for table in self.values():
            await table.on_rebalance(*change)
        self.app.flow_control.resume()
        self.app.consumer.resume_flow()
        await self.app._fetcher.maybe_start()

    async def wait_until_recovery_completed(self) -> bool:
        return False
