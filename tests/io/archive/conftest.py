import pytest

from tests.io.archive.driver import ArchiveDriver
from tests.io.archive.topics import Topics


@pytest.fixture
def driver(tmp_path):
    return ArchiveDriver(tmp_path)


@pytest.fixture
def topics():
    return Topics()
