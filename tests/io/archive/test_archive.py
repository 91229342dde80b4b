import json

import msgspec
import numpy as np
import pytest

from sdgad_core.events.layout import DAY
from sdgad_io.archive.retention import expire
from sdgad_io.datasets import sorted_events
from sdgad_io.files import EventFile
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping
from tests.io.archive.filing import MAPPING, Filing, event


@pytest.mark.parametrize("bipartite", [False, True])
def test_the_archive_gives_training_the_same_bytes_as_a_file(tmp_path, bipartite):
    mapping = InputMapping(
        bipartite=bipartite,
        numeric={"time": "pay.amt", "Fee": "fee", "fee": "tip"},
        categorical={"id": "kind"},
    )
    records = [
        event("007", "2024-01-01T00:00:00.000001Z", pay={"amt": 0.1}, kind=" Café ", label=1),
        event(7, 1.5, src=17, dst="17", pay={"amt": None}, fee="3e38", tip=-0.0, kind=None),
        event("x", "1701-01-01T00:00:00.999999Z", pay={"amt": 1}, fee=2, tip=3, kind=4, label=0),
    ]
    (file := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, records)))
    filing = Filing(tmp_path / "archive", mapping)
    assert filing.events(*records) == []
    with filing.snapshot() as data, EventFile(file, mapping, filing.layout) as source:
        (archived,), (read,) = data.source.chunks(9), source.chunks(9)
    assert archived.events.tobytes() == read.events.tobytes()
    np.testing.assert_array_equal(archived.labels, read.labels)


def test_duplicates_are_found_across_the_sorts_batches(filing, monkeypatch):
    monkeypatch.setattr(sorted_events, "_SORTED_ROWS", 2)
    filing.events(*(event(n // 5, n // 5) for n in range(20)))
    assert filing.standing() == "----"


def test_small_files_are_merged_in_order(filing, tmp_path):
    for n in range(100):
        filing.events(event(n, 100 - n))
    assert len(list(tmp_path.glob("interactions/*"))) <= 16
    assert Filing(tmp_path).ids("interactions") == [str(n) for n in range(100)]


def test_retention_counts_back_from_the_newest_event(filing):
    filing.events(*(event(day, day) for day in range(10)))
    filing.alerts(*({"id": str(day), "time": f"1970-01-{day + 1:02}"} for day in (2, 9)))
    filing.events(*(event(day, day) for day in range(10, 20)))
    expire(filing.archive, 12 * DAY)
    assert filing.ids("interactions") == [str(day) for day in range(7, 20)]
    assert filing.ids("alerts") == ["9"]
    filing.events(event("last", 99))
    expire(filing.archive, 12 * DAY)
    assert (filing.ids("interactions"), filing.ids("alerts")) == (["last"], [])
    assert len(list(filing.archive.folder.glob("*/*.parquet"))) == 1


def test_a_label_stays_as_long_as_its_event_and_an_unknown_one_for_the_retention(filing):
    filing.labels({"id": "before any event", "label": 1, "labeled_at": 0})
    filing.events(event("old", 1))
    filing.labels(*({"id": id_, "label": 1} for id_ in ("old", "to come", "unknown")))
    expire(filing.archive, 10 * DAY)
    assert len(filing.ids("labels")) == 4
    filing.events(event("to come", 50), event("before any event", 50))
    expire(filing.archive, 10 * DAY)
    assert filing.ids("labels") == ["before any event", "to come"]
    filing.events(event("last", 99))
    expire(filing.archive, 10 * DAY)
    assert filing.ids("labels") == []


def test_a_stray_event_does_not_cost_the_archive(filing):
    filing.events(*(event(n, 1) for n in range(1000)), event("probe", 999))
    expire(filing.archive, 10 * DAY)
    assert filing.archive.rows("interactions") == 1001
    filing.events(*(event(n, 999) for n in range(10)))
    expire(filing.archive, 10 * DAY)
    assert filing.archive.rows("interactions") == 11


@pytest.mark.parametrize("later", [2, 20])
def test_an_older_index_is_refused_and_removes_nothing(filing, tmp_path, later):
    filing.events(event("first", 1))
    older = (tmp_path / "index.json").read_bytes()
    for n in range(later):
        filing.events(event(n, 2))
    files = set(tmp_path.glob("*/*"))
    (tmp_path / "index.json").write_bytes(older)
    with pytest.raises(UserError, match="are not those of its index"):
        Filing(tmp_path)
    assert set(tmp_path.glob("*/*")) == files


def test_what_a_crash_left_is_removed_and_a_users_own_files_are_not(filing, tmp_path):
    filing.events(event("a", 1))
    left = ["interactions/0000000001.parquet", "labels/.0000000002.parquet.1f", "scratch/events"]
    for name in (*left, "interactions/export-2024.parquet"):
        (tmp_path / name).write_bytes(b"half")
    assert Filing(tmp_path).ids("interactions") == ["a"]
    assert not any((tmp_path / name).exists() for name in left)
    assert (tmp_path / "interactions/export-2024.parquet").exists()


def test_an_archive_that_cannot_be_trusted_is_refused_and_left_alone(filing, tmp_path):
    filing.events(*(event(n, n) for n in range(1000)))
    index, (segment,) = tmp_path / "index.json", tmp_path.glob("*/*.parquet")
    with pytest.raises(UserError, match=r"numeric features \['amount'\], not \[\]"):
        Filing(tmp_path, msgspec.structs.replace(MAPPING, numeric={}))
    whole = segment.read_bytes()
    segment.write_bytes(whole[:100] + bytes([whole[100] ^ 1]) + whole[101:])
    with pytest.raises(UserError, match=f"Cannot read {segment}"):
        filing.standing()
    for text, message in ((b'{"format_version": 3}', "has format 3"), (b"{", "Cannot read")):
        index.write_bytes(text)
        with pytest.raises(UserError, match=message):
            Filing(tmp_path)
    index.unlink()
    with pytest.raises(UserError, match="has lost its index"):
        Filing(tmp_path)
    assert segment.exists()
