"""The archive's events, as training reads them."""

import json

import numpy as np
import pytest

from sdgad_io.datasets import sorting
from sdgad_io.files.event_file import EventFile
from sdgad_schemas.settings.mapping import InputMapping
from tests.io.archive.driver import ArchiveDriver, event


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
    driver = ArchiveDriver(tmp_path / "archive", mapping)
    assert driver.events(*records) == []
    with driver.snapshot() as data, EventFile(file, mapping, driver.layout) as source:
        (archived,), (read,) = data.source.chunks(9), source.chunks(9)
    assert archived.events.tobytes() == read.events.tobytes()
    np.testing.assert_array_equal(archived.labels, read.labels)


def test_duplicates_are_found_across_the_sorts_batches(driver, monkeypatch):
    monkeypatch.setattr(sorting, "_SORTED_ROWS", 2)
    driver.events(*(event(n // 5, n // 5) for n in range(20)))
    assert driver.standing() == "----"
