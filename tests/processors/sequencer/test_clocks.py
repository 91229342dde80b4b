"""Wrong clocks move no other event's score."""

import json
from random import Random

import pytest
from msgspec.structs import replace

from sdgad_core.events.operations import Operation
from sdgad_io.site import control_records
from sdgad_io.values.hashing import hash_words
from tests.processors.driver import MAPPING, NOW, SEQUENCER, Driver, payment, payments
from tests.processors.sequencer.test_merge import scatter

DAY = 86_400


def errors(driver):
    return [letter.headers["error"] for letter in driver.dead_letters]


@pytest.mark.parametrize(("ahead", "restamped"), [(59 * 60, 40), (3, 0)])
def test_live_events_that_are_dated_ahead_make_no_others_late(ahead, restamped):
    driver, expected = Driver(inputs=2), []
    for n in range(400):
        now, lead = round(NOW + driver.now, 6), ahead * (100 <= n < 140)
        driver.produce(payment(n, now + lead, f"a{n % 9}"), partition=n % 2)
        expected.append(payment(n, now if restamped else now + lead, f"a{n % 9}"))
        driver.run(0.02, tick=0.02)
    driver.run(0.2)
    driver.assert_equals_backtest(sorted(expected, key=lambda record: record["time"]))
    assert (driver.position.restamped, driver.position.reorder_window) == (restamped, 20_000)


@pytest.mark.parametrize("fetch_size", [7, 500])
@pytest.mark.parametrize("ahead", [600, 59 * 60, 30 * DAY])
def test_in_a_backlog_a_run_of_them_waits_for_its_time(fetch_size, ahead):
    driver, random = Driver(inputs=2), Random(0)
    driver.fetch_size, records = fetch_size, payments(900, random)
    for n, record in enumerate(records):
        record["time"] += ahead * (300 <= n < 340) - 40 * DAY
        driver.produce(record, partition=0 if 300 <= n < 340 else random.randrange(2))
    driver.run(1)
    driver.assert_equals_backtest(sorted(records, key=lambda record: record["time"]))


@pytest.mark.parametrize("fetch_size", [3, 500])
@pytest.mark.parametrize("inputs", [1, 3])
def test_an_event_from_five_years_back_is_a_dead_letter(fetch_size, inputs):
    driver, random = Driver(inputs=inputs), Random(0)
    driver.fetch_size, records = fetch_size, payments(200, random)
    stray = payment("stray", NOW - 5 * 365 * DAY)
    scatter(driver, [*records[:30], stray, *records[30:]], random)
    driver.run(0.6)
    driver.assert_equals_backtest(records)
    assert [json.loads(letter.value) for letter in driver.dead_letters] == [stray]
    assert errors(driver)[0].startswith("past_time: time is over 400 days behind the stream")
    assert driver.position.dead_letters == {"past_time": 1}


@pytest.mark.parametrize("restart", [False, True])
def test_a_producer_that_switches_to_seconds_is_refused_for_as_long_as_it_does(restart):
    driver, random = Driver(inputs=3), Random(0)
    driver.reconfigure(mapping=replace(MAPPING, time_unit="ms"))
    records = payments(900, random)
    right = [record | {"time": record["time"] * 1000} for record in records[:100] + records[800:]]
    scatter(driver, right[:100], random)
    if restart:
        driver.run(0.1)
        driver.kill(SEQUENCER)
    scatter(driver, records[100:800] + right[100:], random)
    driver.run(0.3)
    driver.assert_equals_backtest(right)
    assert len(errors(driver)) == 700
    assert all(e.endswith("counts in s, where --time-unit is ms") for e in errors(driver))


@pytest.mark.parametrize("start", [NOW - 9 * 365 * DAY, 0], ids=["dates", "relative times"])
def test_a_backlog_of_years_is_all_scored_whichever_partition_is_read_first(start):
    driver, random = Driver(inputs=3), Random(0)
    records = [payment(n, start + 5 * n * DAY, f"a{n % 7}") for n in range(600)]
    scatter(driver, records, random)
    driver.unanswered = set(driver.inputs[1:])
    driver.run(0.1)
    driver.unanswered.clear()
    driver.run(0.2)
    driver.assert_equals_backtest(records)


def test_old_history_may_be_warmed_and_neither_it_nor_a_request_moves_the_streams_time():
    driver, records = Driver(checkpoint_interval_ms=10), payments(30, Random(0))
    driver.produce(*records)
    driver.run(0.1)
    time = driver.position.stream_time
    driver.produce(*(payment(f"old{n}", n, "bob", "cafe") for n in range(300)), warm=True)
    for number in range(300):
        driver.kafka.append(
            control_records.request(driver.topics.interactions, Operation.PROBE, number)
        )
    driver.run(0.1)
    assert (driver.position.stream_time, driver.dead_letters) == (time, [])
    assert hash_words(["bob"]).tobytes() in {k for t in driver.tables.values() for k in t.values}
