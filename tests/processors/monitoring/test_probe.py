"""A probe goes through every role."""

from random import Random

from sdgad_core.events.operations import Operation
from sdgad_io.site import control_records, position_records
from sdgad_processors.runtime.positions import Position
from tests.processors.driver import Driver, payments


def test_a_probe_is_proved_once_and_leaves_no_trace():
    records, plain, probed = payments(60, Random(0)), Driver(), Driver()
    for driver in plain, probed:
        driver.model = driver.model._replace(threshold=0.0)  # so that it would alert
        driver.produce(*records[:30])
        if driver is probed:
            driver.kafka.append(
                control_records.request(driver.topics.interactions, Operation.PROBE, 42)
            )
        driver.produce(*records[30:])
        driver.run(3)
    probed.assert_equals_backtest(records)
    assert not probed.dead_letters
    assert all(probed.tables[q].values == plain.tables[q].values for q in range(3))
    written = probed.kafka.records(probed.topics.scorer_positions)
    positions = [position_records.decode(record.value, Position) for record in written]
    results = [result for position in positions for result in position.probe_results]
    assert [(result.id, result.model) for result in results] == [(42, "v1")]
