"""Accounts leave the state: by expiry, and on request."""

from random import Random

import pytest

from sdgad_core.events.operations import Operation
from sdgad_io.kafka.records import ProducerRecord
from sdgad_io.site import control_records
from sdgad_io.values.hashing import hash_words
from sdgad_processors.neighborhoods import expiry
from sdgad_schemas.settings.scoring import ScoringSettings
from tests.processors.driver import NOW, Driver, payment, payments

DAY = 86_400
START = NOW - 100 * DAY


def key(account):
    return hash_words([account]).tobytes()


def on_disk(driver):
    return {key for table in driver.tables.values() for key in table.values if len(key) == 8}


def in_changelog(driver):
    compacted = {r.key: r.value for r in driver.kafka.records(driver.topics.changelog)}
    return {key for key, value in compacted.items() if value is not None and len(key) == 8}


def forget(driver, account):
    driver.kafka.append(
        control_records.request(
            driver.topics.interactions, Operation.FORGET, hash_words([account])[0]
        )
    )


def passers_by(days):
    """Twenty a day each pay the shop once. The very first comes back on the last day."""
    visits = [payment(n, START + n * DAY // 20, f"visitor-{n}") for n in range(20 * days)]
    return [*visits, payment("again", START + days * DAY, "visitor-0")]


def feed_slowly(driver, records):
    for start in range(0, len(records), 50):
        driver.produce(*records[start : start + 50])
        driver.run(0.1, tick=0.02)
    driver.run(0.3, tick=0.02)


def test_idle_accounts_leave_the_disk_and_the_changelog_and_scores_equal_the_backtest(monkeypatch):
    monkeypatch.setattr(expiry, "_SCANNED_AT_ONCE", 100)
    driver, records = (
        Driver(shape=(2, 1), expire_after="5d", checkpoint_interval_ms=10),
        passers_by(80),
    )
    feed_slowly(driver, records)
    driver.assert_equals_backtest(records)
    assert on_disk(driver) == in_changelog(driver)
    assert on_disk(driver) >= {key("shop"), *(key(record["src"]) for record in records[-101:])}
    assert on_disk(driver).isdisjoint(key(record["src"]) for record in records[1:1000])


def test_a_few_wrong_clocks_expire_nobody():
    driver = Driver(shape=(1, 1), expire_after="30d", checkpoint_interval_ms=10)
    records = passers_by(20)
    feed_slowly(driver, records)
    feed_slowly(driver, [payment(f"stray {n}", NOW, "fast", "clock") for n in range(20)])
    assert on_disk(driver) >= {key(record["src"]) for record in records}


def test_a_shorter_expiry_reaches_the_neighborhoods_through_the_sequencer_alone():
    driver, records = Driver(expire_after="never", checkpoint_interval_ms=10), passers_by(60)
    feed_slowly(driver, records[:-200])
    assert key("visitor-1") in on_disk(driver)
    others = {owner: at for owner, at in driver.running.items() if owner[0] != "sequencer"}
    driver.reconfigure(scoring=ScoringSettings(history=4, expire_after="5d"))
    driver.running |= others
    feed_slowly(driver, records[-200:])
    assert key("visitor-1") not in on_disk(driver)


@pytest.mark.parametrize("others", [0, 9])
@pytest.mark.parametrize("inputs", [(1, 2), (0, 1)], ids=["beside a backlog", "within one"])
def test_forgetting_follows_the_backlog_of_every_partition_and_is_no_event(others, inputs):
    driver, records = Driver(inputs=3, checkpoint_interval_ms=10), payments(90, Random(0))
    driver.fetch_size = 7
    for account in ["shop", *(f"nobody-{n}" for n in range(others))]:
        forget(driver, account)
    for record in records:
        driver.produce(record, partition=inputs[int(record["id"]) % 2])
    driver.run(0.5)
    driver.assert_equals_backtest(records)
    assert on_disk(driver) == in_changelog(driver) == {key(f"a{n}") for n in range(12)}
    assert (driver.dead_letters, driver.position.skipped) == ([], {})


@pytest.mark.parametrize("batch_size", [1, 7, 2048])
def test_a_forgotten_account_is_new_to_the_events_that_follow(batch_size):
    driver = Driver(batch_size=batch_size)
    before = [payment(n, START + n, f"early-{n}") for n in range(20)]
    after = [payment(n, NOW + n / 100, f"late-{n}") for n in range(20, 40)]
    driver.produce(*before)
    forget(driver, "shop")
    driver.produce(*after)
    driver.run(0.5)
    scores = sorted((score["id"], score["score"]) for score in driver.scores)
    assert scores == sorted(driver.backtest(before) + driver.backtest(after))


def test_a_request_counts_only_on_our_own_topic_and_only_if_it_is_whole():
    driver = Driver(checkpoint_interval_ms=10)
    driver.inputs.append(theirs := driver.inputs[0]._replace(topic="theirs"))
    driver.produce(payment(1, START))
    driver.kafka.append(
        control_records.request(theirs.topic, Operation.FORGET, hash_words(["shop"])[0])
    )
    for mark in b"forget shop", b"forget " + b"9" * 19:
        driver.kafka.append(
            ProducerRecord(driver.topics.interactions, None, None, 0, {"sdgad-kind": mark})
        )
    driver.run(0.2)
    assert key("shop") in on_disk(driver)
    assert driver.position.skipped == {"tombstone": 3}
