"""A payment changes state once, however often it is sent."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from sdgad_io.kafka.records import MADE_UP_FIELD
from sdgad_io.site import position_records
from sdgad_processors.neighborhoods import seen_blocks
from sdgad_processors.neighborhoods.table import apply_changes
from sdgad_processors.runtime.positions import Position
from sdgad_schemas.settings.scoring import ScoringSettings
from tests.processors.driver import NOW, Driver, payment, payments
from tests.processors.memory_kafka import MemoryTable
from tests.processors.neighborhoods.test_forgetting import DAY, START, feed_slowly, forget

rooms = pytest.mark.parametrize("room", [1 << 20, 16], ids=["recent", "spilled"])


def on_disk(driver):
    return {key for table in driver.tables.values() for key in table.values if len(key) > 8}


def with_retries(records, random):
    """A fifth come again 2 s later, by when the hot payee has let them go."""
    again = [record | {"time": record["time"] + 2} for record in records if random.random() < 0.2]
    return sorted(records + again, key=lambda record: record["time"])


def totals(driver):
    last = {r.partition: r.value for r in driver.kafka.records(driver.topics.scorer_positions)}
    found = (position_records.decode(value, Position).totals for value in last.values())
    return sum(map(Counter, found), Counter())


def one_by_one(driver, *records):
    for record in records:
        driver.produce(record)
        driver.run(0.05)
    driver.run(0.05)


def flagging_amounts_over_100(driver):
    def score(batch):
        return np.where(batch.events["numeric"][:, 0] > 100, 0.95, 0.1)

    driver.model = driver.model._replace(score=score, score_unmonitored=score)
    return driver


@pytest.mark.parametrize("batch_size", [1, 7, 2048])
def test_scores_equal_those_of_the_clean_traffic(batch_size):
    driver, clean = Driver(history=2, batch_size=batch_size), payments(300, Random(0))
    driver.produce(*(messy := with_retries(clean, Random(1))))
    driver.run(1.5)
    driver.assert_equals_backtest(clean)
    assert totals(driver)["repeat"] == len(messy) - len(clean) > 40
    assert not totals(driver)["late"]
    assert not any(score["repeat"] for score in driver.scores)


@rooms
@pytest.mark.parametrize("disks", ["kept", "lost"])
def test_a_busy_payee_knows_its_ids_after_a_restart(disks, room):
    driver, clean = Driver(history=2, checkpoint_interval_ms=10), payments(90, Random(0))
    driver.room = room
    driver.produce(*clean[:60])
    driver.run(0.1)
    assert any(key.startswith(seen_blocks.SPILLED) for key in on_disk(driver)) == (room < 1000)
    driver.running.clear()
    if disks == "lost":
        driver.tables.clear()
    driver.produce(*clean)
    driver.run(0.1)
    driver.assert_equals_backtest(clean)
    assert not totals(driver)["late"]


@pytest.mark.parametrize(
    ("amounts", "scored", "alerted"),
    [
        ([500, 500, 500], [500], [500]),
        ([500, 520, 520], [500, 520], [500]),
        ([1, 520, 520], [1, 520], [520]),
        ([1, 2, 1], [1, 2, 1], []),
    ],
)
@pytest.mark.parametrize("others", [0, 9], ids=["quiet accounts", "busy accounts"])
@rooms
def test_authorisation_capture_and_settlement_raise_one_alert(
    amounts, scored, alerted, others, room
):
    driver = flagging_amounts_over_100(Driver(shape=(3, 1), checkpoint_interval_ms=10))
    driver.room = room
    for day, amount in enumerate(amounts):
        between = (payment(f"{day}-{n}", START + day * DAY + 1 + n) for n in range(others))
        one_by_one(driver, payment("it", START + day * DAY, amount=amount), *between)
    found = [(s["flagged"], s["repeat"]) for s in driver.scores if s["id"] == "it"]
    assert found == [(amount > 100, copy > 0) for copy, amount in enumerate(scored)]
    assert [alert["features"]["amount"] for alert in driver.alerts] == alerted
    assert not totals(driver)["withheld"]

    def count(batch):
        return batch.contexts["counts"][:, :, :, -1].sum(axis=(1, 2)) / 100

    driver.model = driver.model._replace(score=count)
    one_by_one(driver, payment("next", START + 3 * DAY))
    assert driver.scores[-1]["score"] == pytest.approx(2 * (1 + 3 * others) / 100)


def test_the_same_id_is_another_payment_between_others_or_after_the_window():
    driver = Driver()
    records = [payment(1, START), payment(1, START + 1, "shop", "alice")]
    records += [payment(1, START + 2, dst="cafe"), payment(1, START + 7 * DAY + 1)]
    one_by_one(driver, *records)
    driver.assert_equals_backtest(records)


def test_the_window_is_a_setting_that_reaches_the_neighborhoods_through_the_sequencer():
    driver = Driver()
    one_by_one(driver, payment(1, START))
    others = {owner: at for owner, at in driver.running.items() if owner[0] != "sequencer"}
    driver.reconfigure(scoring=ScoringSettings(repeat_window="1h"))
    driver.running |= others
    one_by_one(driver, payment(1, START + 3600), payment(1, START + 3601))
    assert len(driver.scores) == 2


def test_row_numbers_repeat_nothing():
    driver, records = Driver(), [payment(0, START + n) | {MADE_UP_FIELD: True} for n in range(3)]
    one_by_one(driver, *records)
    driver.assert_equals_backtest(records)


def test_a_copy_from_before_the_first_is_skipped_and_counted_as_late():
    driver = Driver(checkpoint_interval_ms=10)
    one_by_one(driver, payment(1, START), payment(1, START - 60))
    assert totals(driver) >= Counter(scored=1, repeat=1, late=1)


def test_one_endpoints_word_is_enough():
    driver = Driver()
    one_by_one(driver, payment(1, START))
    forget(driver, "alice")
    driver.run(0.1)
    one_by_one(driver, payment(1, START + 2))
    assert len(driver.scores) == 1


@pytest.mark.parametrize("room", [1 << 20, 3200], ids=["recent", "half spilled"])
def test_seen_ids_leave_the_disk_and_the_changelog_once_they_are_past_the_window(room):
    driver = Driver(shape=(1, 1), checkpoint_interval_ms=10)
    driver.room = room
    records = [payment(n, START + n * DAY // 50, f"visitor-{n}") for n in range(50 * 60)]
    feed_slowly(driver, records)
    logged = {r.key: r.value for r in driver.kafka.records(driver.topics.changelog)}
    kept = [(key, value) for key, value in logged.items() if value and len(key) > 8]
    apply_changes(restored := MemoryTable(), kept, applied=0)
    assert on_disk(driver) == restored.values.keys()
    assert 50 * 7 - 4 <= sum(len(seen_blocks.unpack(block)) for _, block in kept) <= 50 * 18

    week = [record | {"time": NOW - 40 * DAY} for record in records[-50 * 7 + 1 :]]
    feed_slowly(driver, week)
    driver.assert_equals_backtest(records)
