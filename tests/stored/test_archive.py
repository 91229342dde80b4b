"""The first release's archive."""

import json
import shutil
from functools import partial
from itertools import count

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sdgad_io.archive.index import LastRound
from sdgad_io.values import json_records
from sdgad_io.values.columns import to_rows
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping
from tests.io.archive.driver import ArchiveDriver
from tests.io.archive.topics import Topics, crashing, report

MAPPING = InputMapping(
    numeric={"amount": "amount", "fee": "fee"}, categorical={"category": "category"}
)


def test_it_keeps_its_rows_and_its_place(stored, expected):
    archive = ArchiveDriver(stored / "archive", MAPPING).archive
    for table, recorded in expected["archive"].items():
        rows = [row for part in archive.scan(table, list(recorded[0])) for row in part.to_pylist()]
        assert msgspec.to_builtins(rows) == recorded
    index = archive.index
    assert (index.offsets, index.labels) == ({"id-of-topic:0": 12}, 11)
    assert index.last_round == LastRound(at=1_700_000_000, labels=11)


def test_training_reads_it_together_with_new_rows(stored, expected):
    driver, payments = ArchiveDriver(stored / "archive", MAPPING), expected["payments"][:13]
    driver.events(payments[12] | {"label": 1})
    columns = json_records.to_columns(payments, MAPPING.fields)
    events = to_rows(columns, MAPPING, driver.layout, str)[0].events
    with driver.snapshot() as data:
        (chunk,) = data.source.chunks(99)
        assert chunk.events.tobytes() == events.tobytes()
        assert data.flagged.nonzero()[0].tolist() == [3]
        assert data.flags.models.tolist() == [""]
        assert np.isnan([*data.flags.scores, *data.declined]).all()
    # A label overrules p0's own, and the later of p9's two stands.
    own = "".join(str(payment["label"]) for payment in payments[1:8])
    assert driver.standing() == f"1{own}-0--1"


def test_its_labels_become_reports_once(stored, expected):
    topics, payments = Topics(), {payment["id"]: payment for payment in expected["payments"]}
    published = report(topics, ArchiveDriver(stored / "archive", MAPPING))
    assert [(one["id"], one["label"]) for one in published] == [("p0", 1), ("p9", 1), ("p9", 0)]
    assert all(one["dst"] == payments[one["id"]]["dst"] for one in published)
    assert report(topics, ArchiveDriver(stored / "archive", MAPPING)) == []


def test_a_newer_archive_is_refused_and_left_alone(stored):
    def files():
        return {path: path.read_bytes() for path in index.parent.rglob("*.*")}

    index = stored / "archive/index.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"format_version": 3}))
    before = files()
    with pytest.raises(UserError, match=r"index\.json has format 3; this version reads 2"):
        ArchiveDriver(index.parent, MAPPING)
    assert files() == before


def test_one_query_reads_old_files_and_new_whatever_crash_cut_the_upgrade_short(
    stored, expected, monkeypatch, tmp_path
):
    for step in count():
        folder = shutil.copytree(stored / "archive", tmp_path / f"copy-{step}")
        crashed = crashing(monkeypatch, step, partial(ArchiveDriver, folder, MAPPING))
        ArchiveDriver(folder, MAPPING).events(expected["payments"][12])
        parts = map(pq.read_table, folder.glob("interactions/*.parquet"))
        assert sorted(pa.concat_tables(parts)["id"].to_pylist()) == sorted(
            payment["id"] for payment in expected["payments"][:13]
        )
        if not crashed:
            break
    assert step > 8
