"""A --bipartite site of format 1 keeps its hashes and says when they matter. A rebuild has none."""

import pytest
from msgspec.structs import replace

from sdgad_io.kafka.records import Partition
from sdgad_io.site import control_records, position_records
from sdgad_io.values.hashing import Account, Hashing, hash_words
from sdgad_processors.monitoring.input_problems import traffic_problems
from sdgad_processors.runtime.positions import Position
from tests.processors.driver import MAPPING, NOW, SEQUENCER, Driver, payment
from tests.processors.neighborhoods.test_forgetting import on_disk
from tests.stored.overlapping import PAYEE, PAYER, first_position, forget_payee

# Each of the two ids pays, and is paid.
PAYMENTS = [
    payment(n, NOW - 100 + n, (PAYER, PAYEE)[n % 2], (PAYER, PAYEE)[n // 2 % 2]) for n in range(8)
]


def site(old, bipartite=True):
    driver = Driver(shape=(3, 1), checkpoint_interval_ms=10)
    driver.reconfigure(mapping=replace(MAPPING, bipartite=bipartite))
    if old:
        mapping = driver.config.mapping.resolve().to_dict()
        driver.kafka.append(first_position(driver.topics, mapping, 4, [3, 1]))
    return driver


def send(driver, records):
    driver.produce(*records)
    driver.run(0.3, tick=0.02)


def problems(driver):
    last = driver.kafka.records(driver.topics.scorer_positions)[-1].value
    found = traffic_problems(
        driver.position, [position_records.decode(last, Position).input_levels]
    )
    assert driver.running[SEQUENCER].stage.problems() == found
    return [problem.cause for problem in found]


def keys(payers, payees, hashing=Hashing.APART):
    return {node.tobytes() for node in (*hash_words(payers), *hashing.payees(payees))}


@pytest.mark.parametrize(("old", "bipartite", "accounts"), [(0, True, 4), (1, False, 2)])
def test_other_sites_equal_the_backtest_and_have_no_problem(old, bipartite, accounts):
    send(driver := site(old, bipartite), PAYMENTS)
    driver.assert_equals_backtest(PAYMENTS)
    assert (len(on_disk(driver)), problems(driver)) == (accounts, [])


def test_it_keeps_its_hashes_and_reports_only_a_history_that_is_shared():
    harmless = [payment(f"fine {n}", NOW - 200 + n, PAYER, "shop") for n in range(3)]
    send(driver := site(old=True), harmless)
    driver.assert_equals_backtest(harmless)
    assert problems(driver) == []
    driver.running.clear()
    send(driver, [payment("merged", NOW - 100, "ann", PAYEE)])
    assert on_disk(driver) == keys([PAYER, "ann"], ["shop"], Hashing.OVERLAPPING)
    assert problems(driver) == ["accounts_merged"]
    driver.running.clear()
    send(driver, [payment("fine again", NOW - 50, "ann", "shop")])
    assert problems(driver) == ["accounts_merged"]


def test_forgetting_finds_a_payee_under_the_old_hash():
    send(driver := site(old=True), [payment(1, NOW - 100, "ann", "shop")])
    driver.kafka.append(
        control_records.forget_request(driver.topics.interactions, Account.named("shop", "dst"))
    )
    send(driver, [])
    assert on_disk(driver) == keys(["ann"], [])


@pytest.mark.parametrize(
    ("bipartite", "side", "payers", "payees"),
    [
        (True, "dst", [PAYER, PAYEE], [PAYER]),
        (True, "src", [PAYER], [PAYER, PAYEE]),
        (True, None, [PAYER], [PAYER]),
        (True, "format 1", [PAYEE], [PAYER]),  # it may as well have been the payer's request
        (False, "dst", [PAYER], []),
        (False, None, [PAYER], []),
    ],
)
def test_a_rebuild_erases_no_more_than_a_request_may_mean(bipartite, side, payers, payees):
    driver, then = site(old=False, bipartite=bipartite), 1000 * (NOW - 10)
    driver.inputs.append(Partition(topic := "old.erasures", 0))
    if side == "format 1":
        driver.kafka.append(forget_payee(topic, PAYEE, then))
    else:
        driver.kafka.append(control_records.forget_request(topic, Account.named(PAYEE, side), then))
    send(driver, PAYMENTS)
    assert on_disk(driver) == keys(payers, payees)
