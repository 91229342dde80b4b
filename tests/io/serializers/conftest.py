import pytest

from tests.io.serializers.stand_in import StandIn


@pytest.fixture
def registry():
    with StandIn() as registry:
        yield registry
