"""What expires, and what outstays the retention."""

from sdgad_core.events.layout import DAY
from sdgad_io.archive.retention import expire
from tests.io.archive.driver import event


def test_retention_counts_back_from_the_newest_event(driver):
    driver.events(*(event(day, day) for day in range(10)))
    driver.alerts(*({"id": str(day), "time": f"1970-01-{day + 1:02}"} for day in (2, 9)))
    driver.events(*(event(day, day) for day in range(10, 20)))
    expire(driver.archive, 12 * DAY)
    assert driver.ids("interactions") == [str(day) for day in range(7, 20)]
    assert driver.ids("alerts") == ["9"]
    driver.events(event("last", 99))
    expire(driver.archive, 12 * DAY)
    assert (driver.ids("interactions"), driver.ids("alerts")) == (["last"], [])
    assert len(list(driver.archive.folder.glob("*/*.parquet"))) == 1


def test_a_label_stays_as_long_as_its_event_and_an_unknown_one_for_the_retention(driver):
    driver.labels({"id": "before any event", "label": 1, "labeled_at": 0})
    driver.events(event("old", 1))
    driver.labels(*({"id": id_, "label": 1} for id_ in ("old", "to come", "unknown")))
    expire(driver.archive, 10 * DAY)
    assert len(driver.ids("labels")) == 4
    driver.events(event("to come", 50), event("before any event", 50))
    expire(driver.archive, 10 * DAY)
    assert driver.ids("labels") == ["before any event", "to come"]
    driver.events(event("last", 99))
    expire(driver.archive, 10 * DAY)
    assert driver.ids("labels") == []


def test_a_stray_event_does_not_cost_the_archive(driver):
    driver.events(*(event(n, 1) for n in range(1000)), event("probe", 999))
    expire(driver.archive, 10 * DAY)
    assert driver.archive.rows("interactions") == 1001
    driver.events(*(event(n, 999) for n in range(10)))
    expire(driver.archive, 10 * DAY)
    assert driver.archive.rows("interactions") == 11
