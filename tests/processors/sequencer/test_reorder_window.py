"""The reorder window follows the disorder of the traffic."""

from random import Random

import pytest

from tests.processors.driver import NOW, SEQUENCER, Driver, payment, payments

SHORTEST = 0.02


def window(driver):
    return driver.position.reorder_window / 1e6


def live(driver, seconds, delay=lambda n: 0, place=lambda n: n, retry=None, rate=100, tick=0.05):
    """Payments to one shop, each sent some time after it is made. Returns them in time order."""
    began, first = driver.now, len(driver.scores)
    records = [
        payment(first + n, round(NOW + began + n / rate, 6), f"a{n % 50}")
        for n in range(round(seconds * rate))
    ]
    sent = [(n / rate + delay(n), n) for n in range(len(records))]
    sent += [(at + retry, n) for at, n in sent[::5] if retry]
    sent.sort(reverse=True)
    while sent:
        while sent and began + sent[-1][0] <= driver.now:
            n = sent.pop()[1]
            driver.produce(records[n], partition=place(n) % len(driver.inputs))
        driver.run(tick, tick=tick)
    driver.run(window(driver) + 0.3, tick=tick)
    return records


def small(**settings):
    return Driver(shape=(1, 1), checkpoint_interval_ms=100, **settings)


@pytest.mark.parametrize("inputs", [1, 4])
def test_delays_of_up_to_five_seconds_soon_make_nothing_late(inputs):
    driver, random = small(inputs=inputs), Random(0)
    records = live(driver, 30, lambda _: random.uniform(0.05, 5))
    assert len(driver.scores) == len(records)
    assert max(map(int, driver.late)) < 100 * 5
    assert 5 < window(driver) < 6.5


def test_a_busy_partition_has_the_room_that_idle_ones_leave():
    driver, random = small(inputs=64), Random(0)
    sent = live(driver, 6, lambda _: random.uniform(0, 2), place=lambda _: 0, rate=1500, tick=0.1)
    assert (len(driver.scores), driver.late) == (len(sent), set())


def test_one_partition_that_lags_behind_the_others_is_waited_for():
    driver = small(inputs=2)
    live(driver, 12, lambda n: 2 * (n % 2))
    assert max(map(int, driver.late)) < 100 * 3
    assert 2 < window(driver) < 2.6


@pytest.mark.parametrize(
    "traffic",
    [{}, {"delay": lambda n: 3}, {"delay": lambda n: 30 * (n % 20 == 0)}, {"retry": 3}],
    ids=["prompt", "a delay that all share", "later than the cap", "retries"],
)
def test_what_needs_no_waiting_does_not_widen_it(traffic):
    driver = small(inputs=3)
    live(driver, 35 if traffic.get("delay") else 8, **traffic, rate=40)
    assert window(driver) == SHORTEST


def test_nor_does_a_backlog_whose_partitions_are_read_at_their_own_paces():
    driver, random = small(inputs=3), Random(0)
    driver.fetch_size = 30
    for n in range(900):
        driver.produce(payment(n, NOW - 60 + n / 100), partition=random.choice([0, 0, 0, 0, 1, 2]))
    driver.run(0.5)
    assert (len(driver.scores), driver.late, window(driver)) == (900, set(), SHORTEST)


def test_nor_do_warming_or_a_slow_broker():
    driver = small(inputs=2)
    driver.produce(*(payment(f"w{n}", NOW - 60.5 - n) for n in range(5)), warm=True)
    driver.run(0.1)
    driver.unanswered.add(driver.inputs[1])
    for n in range(60):
        driver.produce(payment(n, NOW + driver.now), partition=n % 2)
        driver.run(0.05, tick=0.05)
    driver.unanswered.clear()
    driver.run(0.2)
    assert (len(driver.scores), driver.late, window(driver)) == (60, set(), SHORTEST)


@pytest.mark.parametrize("fetch_size", [50, 500])
def test_a_backlog_in_whole_seconds_is_put_in_order_without_a_long_wait(fetch_size):
    driver, random = small(inputs=2), Random(0)
    driver.fetch_size, records = fetch_size, payments(900, random)
    for record in sorted(records, key=lambda record: record["time"] + random.uniform(0, 2)):
        driver.produce(record, partition=random.randrange(2))
    driver.run(0.5)
    driver.assert_equals_backtest(records)
    assert window(driver) == SHORTEST


def test_it_outlasts_a_restart_and_narrows_slowly():
    driver, random = small(), Random(0)
    live(driver, 3, lambda _: random.uniform(0, 0.2))
    wide = window(driver)
    driver.kill(SEQUENCER)
    live(driver, 25, tick=0.25)
    assert window(driver) == wide > 0.2
    live(driver, 75, tick=0.25)
    assert window(driver) == SHORTEST


def test_a_fixed_window_stays_so():
    driver, random = small(reorder_window_ms=20), Random(0)
    live(driver, 5, lambda _: random.uniform(0.05, 2))
    assert len(driver.late) > 250


def test_a_payment_is_no_retry_of_one_whose_id_and_payee_are_the_other_way_round():
    driver = small()
    for id_, dst, time in (5, "17", NOW - 1.5), (17, "5", NOW - 3.5):
        driver.produce(payment(id_, time, dst=dst))
        driver.run(0.3, tick=0.05)
    assert window(driver) > 2
