import pytest

from tests.io.archive.filing import Filing
from tests.io.archive.topics import Topics


@pytest.fixture
def filing(tmp_path):
    return Filing(tmp_path)


@pytest.fixture
def topics():
    return Topics()
