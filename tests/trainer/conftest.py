import pytest

from tests.trainer.filing import Filing
from tests.trainer.topics import Topics


@pytest.fixture
def filing(tmp_path):
    return Filing(tmp_path)


@pytest.fixture
def topics():
    return Topics()
