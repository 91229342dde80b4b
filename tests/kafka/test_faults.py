"""The short schedule of faults, and proof that it can fail. benchmarks/ has the long one."""

import json

import pytest

from sdgad_io.kafka.records import MADE_UP_FIELD
from sdgad_train.synthetic import FaultRates
from tests.faults.catalogue import kill_at, stall
from tests.faults.known import known_file, with_reports_and_entities
from tests.faults.trial import endure, fleet_on, hasty_brokers, schedule, was_compacted


@pytest.fixture(scope="module")
def cluster():
    with hasty_brokers(1) as cluster:
        yield cluster


def test_a_stream_through_every_kind_of_fault_equals_its_backtest(cluster, tmp_path):
    known = with_reports_and_entities(tmp_path, events=60_000, accounts=600)
    with fleet_on(cluster, tmp_path, known, transaction_timeout=3) as fleet:
        endure(fleet, schedule(seed=0, count=None, brokers=1), seed=0)
        assert was_compacted(fleet.site)


@pytest.fixture(scope="module")
def idless(payments, tmp_path_factory):
    """Its ids are as if made up. With real ones, work that is done twice passes for repeats."""
    known = known_file(tmp_path_factory.mktemp("idless"), payments.model, 12_000, 20, FaultRates())
    records = [json.loads(record) | {MADE_UP_FIELD: True} for record in known.records]
    return known._replace(records=[json.dumps(record).encode() for record in records])


def test_the_suite_catches_fencing_turned_off(cluster, idless, tmp_path):
    with (
        pytest.raises(AssertionError, match="repeated"),
        fleet_on(cluster, tmp_path, idless, FAULTS_SABOTAGE="unfenced") as fleet,
    ):
        stall(fleet, None, "scorer", "before-commit")


def test_the_suite_catches_a_disk_that_is_written_before_the_commit(cluster, idless, tmp_path):
    rarely = {"SDGAD_CHECKPOINT_INTERVAL_MS": "4000", "SDGAD_MAX_BATCHES_AHEAD": "128"}
    with (
        pytest.raises(AssertionError, match="changed"),
        fleet_on(cluster, tmp_path, idless, FAULTS_SABOTAGE="swapped", **rarely) as fleet,
    ):
        kill_at("before-commit", fleet, None, "neighborhoods")
