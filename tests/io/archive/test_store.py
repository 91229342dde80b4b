"""The archive's files and its index."""

import msgspec
import pytest

from sdgad_schemas.errors import UserError
from tests.io.archive.driver import MAPPING, ArchiveDriver, event


def test_small_files_are_merged_in_order(driver, tmp_path):
    for n in range(100):
        driver.events(event(n, 100 - n))
    assert len(list(tmp_path.glob("interactions/*"))) <= 16
    assert ArchiveDriver(tmp_path).ids("interactions") == [str(n) for n in range(100)]


@pytest.mark.parametrize("later", [2, 20])
def test_an_older_index_is_refused_and_removes_nothing(driver, tmp_path, later):
    driver.events(event("first", 1))
    older = (tmp_path / "index.json").read_bytes()
    for n in range(later):
        driver.events(event(n, 2))
    files = set(tmp_path.glob("*/*"))
    (tmp_path / "index.json").write_bytes(older)
    with pytest.raises(UserError, match="are not those of its index"):
        ArchiveDriver(tmp_path)
    assert set(tmp_path.glob("*/*")) == files


def test_what_a_crash_left_is_removed_and_a_users_own_files_are_not(driver, tmp_path):
    driver.events(event("a", 1))
    left = ["interactions/0000000001.parquet", "labels/.0000000002.parquet.1f", "scratch/events"]
    for name in (*left, "interactions/export-2024.parquet"):
        (tmp_path / name).write_bytes(b"half")
    assert ArchiveDriver(tmp_path).ids("interactions") == ["a"]
    assert not any((tmp_path / name).exists() for name in left)
    assert (tmp_path / "interactions/export-2024.parquet").exists()


def test_an_archive_that_cannot_be_trusted_is_refused_and_left_alone(driver, tmp_path):
    driver.events(*(event(n, n) for n in range(1000)))
    index, (segment,) = tmp_path / "index.json", tmp_path.glob("*/*.parquet")
    with pytest.raises(UserError, match=r"numeric features \['amount'\], not \[\]"):
        ArchiveDriver(tmp_path, msgspec.structs.replace(MAPPING, numeric={}))
    whole = segment.read_bytes()
    segment.write_bytes(whole[:100] + bytes([whole[100] ^ 1]) + whole[101:])
    with pytest.raises(UserError, match=f"Cannot read {segment}"):
        driver.standing()
    for text, message in ((b'{"format_version": 3}', "has format 3"), (b"{", "Cannot read")):
        index.write_bytes(text)
        with pytest.raises(UserError, match=message):
            ArchiveDriver(tmp_path)
    index.unlink()
    with pytest.raises(UserError, match="has lost its index"):
        ArchiveDriver(tmp_path)
    assert segment.exists()
