"""A payment is one example, however often it was sent."""

import numpy as np

from sdgad_io.kafka.records import MADE_UP_FIELD
from tests.io.archive.driver import ArchiveDriver, event


def seen(driver):
    with driver.snapshot() as data:
        (chunk,) = data.source.chunks(9999)
        return chunk.events, data.labels, data.flagged


def alert(id_, day):
    return {"id": str(id_), "time": day * 86_400}


def test_messy_traffic_gives_the_examples_labels_and_alerts_of_the_clean(tmp_path):
    clean, messy = ArchiveDriver(tmp_path / "clean"), ArchiveDriver(tmp_path / "messy")
    payments = [event(n, n / 10, src=f"a{n % 7}", amount=n) for n in range(300)]
    for driver in (clean, messy):
        driver.events(*payments)
        driver.labels(*({"id": n, "label": n % 2} for n in range(0, 300, 3)))
        driver.alerts(*(alert(n, n / 10) for n in range(0, 300, 10)))
    for delay in (0, 0.001, 6):
        messy.events(*(p | {"time": p["time"] + delay, "amount": -1} for p in payments[::5]))
    messy.alerts(alert(10, 7))
    for expected, found in zip(seen(clean), seen(messy), strict=True):
        assert expected.tobytes() == found.tobytes()


def test_of_copies_at_one_time_the_first_is_the_one_that_was_sent_first(driver):
    driver.events(event("a", 1, amount=2), timestamp=20)
    driver.events(event("a", 1, amount=1), event("a", 1, amount=3), timestamp=10)
    assert seen(driver)[0]["numeric"].tolist() == [[1]]


def test_an_id_that_is_used_again_is_another_payment_with_its_own_alert(driver):
    driver.events(event("a", 1), event("a", 2, src="bob"), event("a", 8), event("a", 9))
    driver.alerts(alert("a", 2))
    assert seen(driver)[2].tolist() == [False, True, False]


def test_two_files_without_ids_keep_their_events_labels_and_alerts(driver):
    for day, own in ((1, 0), (2, None)):
        rows = [event(n, day + n / 10, label=own, **{MADE_UP_FIELD: True}) for n in range(3)]
        driver.events(*rows, timestamp=10 * day)
        driver.labels({"id": day, "label": 1}, timestamp=10 * day + 5)
    driver.alerts(alert(0, 2))
    assert driver.standing() == "010--1"
    assert np.flatnonzero(seen(driver)[2]).tolist() == [3]
