from contextlib import ExitStack

import pytest

from tests.kafka.harness.java import require_java
from tests.kafka.harness.secured import secured_kafka
from tests.kafka.harness.site import Site


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    require_java()
    with secured_kafka(tmp_path_factory.mktemp("security")) as kafka:
        yield kafka


@pytest.fixture
def new_site(kafka, tmp_path):
    """The test itself uses the plaintext listener, where it may do anything."""

    def make():
        site = sites.enter_context(Site(kafka.addresses["PLAINTEXT"], tmp_path, partitions=1))
        site.folder = tmp_path / site.prefix
        site.folder.mkdir()
        return site

    with ExitStack() as sites:
        yield make
