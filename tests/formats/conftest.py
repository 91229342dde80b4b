import pytest

from tests.formats.stand_in import StandIn


@pytest.fixture
def registry():
    with StandIn() as registry:
        yield registry
