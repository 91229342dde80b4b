"""The scorer, where events have entities or lack a payee, and where a batch has no events."""

from dataclasses import replace
from random import Random

import pytest
from msgspec import structs

from sdgad_core.events.operations import Operation
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.monitoring.expectations import Expectations
from sdgad_io.kafka.records import ProducerRecord
from sdgad_io.site import control_records, position_records
from sdgad_processors.runtime.positions import Position
from sdgad_processors.wire import frames
from sdgad_processors.wire.frames import UpdatesFrame
from tests.processors.driver import SEQUENCER, payment, payments
from tests.processors.monitoring.test_problems import BUNDLE, FIELDS
from tests.processors.neighborhoods.test_forgetting import START
from tests.processors.neighborhoods.test_repeats import flagging_amounts_over_100, one_by_one
from tests.processors.test_growth import site


def with_devices(**settings):
    driver = site(**settings)
    driver.reconfigure(mapping=structs.replace(FIELDS, entities=("device",)))
    driver.turn(SEQUENCER)
    return driver


def positions(driver):
    records = driver.kafka.records(driver.topics.scorer_positions)
    return [position_records.decode(record.value, Position) for record in records]


@pytest.mark.parametrize("partitions", [1, 3])
def test_only_the_endpoints_say_what_a_payment_was_before(partitions):
    """One id pays the shop 1 and the cafe 500. To the device, the shop's 520 follows that 500."""
    driver = flagging_amounts_over_100(with_devices(shape=(partitions, 1)))
    for n, (payee, amount) in enumerate([("shop", 1), ("cafe", 500), ("shop", 520)]):
        one_by_one(driver, payment("it", START + n, dst=payee, amount=amount, device="phone"))
    assert [score["repeat"] for score in driver.scores] == [False, False, True]
    assert [alert["features"]["amount"] for alert in driver.alerts] == [500, 520]


def test_payments_without_a_payee_repeat_each_other_and_merge_no_accounts():
    driver, cash = with_devices(shape=(3, 1)), payment(1, START, dst=None, device="till")
    driver.turn(("scorer", 0))
    driver.running["scorer", 0].stage._may_merge = True
    one_by_one(driver, cash, cash, other := cash | {"id": "2", "src": "bob"})
    driver.assert_equals_backtest([cash, other])
    assert positions(driver)[-1].input_levels.merged == 0


def test_a_probe_is_answered_and_leaves_no_record():
    driver = with_devices(shape=(3, 1))
    driver.kafka.append(control_records.request(driver.topics.interactions, Operation.PROBE, 5))
    driver.run(0.2)
    assert [result.id for at in positions(driver) for result in at.probe_results] == [5]
    assert not any(table.values for table in driver.tables.values())


def test_one_step_passes_all_the_batches_that_have_no_events():
    driver = with_devices(shape=(1, 1), batch_size=1)
    widths = driver.position.site.layout.widths
    driver.produce(*payments(2, Random(0)))
    driver.down = set(driver.owners) - {SEQUENCER}
    driver.retune(batch_size=2)
    driver.run(0.1)
    (log,) = (log for at, log in driver.kafka.logs.items() if at.topic == driver.topics.frames)
    later = frames.decode(log[0].value, UpdatesFrame, driver.position.site.layout)
    empty = UpdatesFrame(0, b"", b"", b"", b"", b"", later.expiry, widths=widths)
    sent = empty, structs.replace(later, batch=1), structs.replace(empty, batch=2)
    log[:] = [ProducerRecord(driver.topics.frames, frames.encode(one), None, 0) for one in sent]
    driver.retune(batch_size=1)
    for role in "neighborhoods", "scorer":
        driver.turn((role, 0))
    assert (len(driver.scores), positions(driver)[-1].batch) == (2, 3)


@pytest.mark.parametrize("role", ["dst", "device"])
@pytest.mark.parametrize(
    ("usual", "marked"), [(0, range(200, 201)), (0.05, range(120, 180)), (0.5, [0])]
)
def test_scores_are_degraded_once_a_node_that_the_model_relies_on_has_vanished(role, usual, marked):
    driver, manifest = with_devices(shape=(1, 1)), BUNDLE.manifest
    manifest = replace(
        manifest,
        layout=replace(manifest.layout, entities=("device",)),
        reference=manifest.reference | {"absent": [usual, usual]},
    )
    with BUNDLE.arrays() as weights:
        fitted = Fitted.of(weights, manifest.layout)
    expectations = Expectations(manifest, fitted, driver.position.site.layout)
    driver.model = driver.model._replace(expectations=expectations)
    whole = {"amount": 40, "fee": 0.25, "category": "food", "device": "phone"}
    records = [record | whole for record in payments(300, Random(0))]
    driver.produce(*records[:100], *(record | {role: None} for record in records[100:200]))
    driver.run(0.2)
    driver.running.clear()  # the levels outlast it
    driver.produce(*(record | {role: None} for record in records[200:]))
    driver.run(0.2)
    degraded = [int(score["id"]) for score in driver.scores if score["degraded"]]
    assert len(degraded) in marked
    assert sorted(degraded) == list(range(300 - len(degraded), 300))
    assert (role in positions(driver)[-1].input_levels.relied_on) == bool(degraded)
