"""What RocksDB itself says that it uses, when new and when opened again."""

import re

from sdgad_processors.faust_bridge.rocksdb_table import _Options

CACHE = 48 << 20


def filter_bytes(database):
    properties = database.property_value("rocksdb.aggregated-table-properties")
    return int(re.search(r"filter block size=(\d+)", properties)[1])


def test_a_reopened_database_keeps_its_cache_and_its_filters(tmp_path):
    settings = []
    for start in range(2):
        database = _Options(CACHE).open(tmp_path)
        before = filter_bytes(database)
        for number in range(1000):
            database[b"%d.%d" % (start, number)] = b"record"
        database.flush()
        assert database.property_int_value("rocksdb.block-cache-capacity") == CACHE
        assert filter_bytes(database) - before >= 1000 * 10 / 8
        database.close()
        settings.append(max(tmp_path.glob("OPTIONS-*")).read_text())
    assert settings[1] == settings[0]
