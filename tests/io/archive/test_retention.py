"""What expires, and what outstays the retention."""

from sdgad_core.events.layout import DAY
from sdgad_io.archive.retention import expire
from tests.io.archive.filing import event


def test_retention_counts_back_from_the_newest_event(filing):
    filing.events(*(event(day, day) for day in range(10)))
    filing.alerts(*({"id": str(day), "time": f"1970-01-{day + 1:02}"} for day in (2, 9)))
    filing.events(*(event(day, day) for day in range(10, 20)))
    expire(filing.archive, 12 * DAY)
    assert filing.ids("interactions") == [str(day) for day in range(7, 20)]
    assert filing.ids("alerts") == ["9"]
    filing.events(event("last", 99))
    expire(filing.archive, 12 * DAY)
    assert (filing.ids("interactions"), filing.ids("alerts")) == (["last"], [])
    assert len(list(filing.archive.folder.glob("*/*.parquet"))) == 1


def test_a_label_stays_as_long_as_its_event_and_an_unknown_one_for_the_retention(filing):
    filing.labels({"id": "before any event", "label": 1, "labeled_at": 0})
    filing.events(event("old", 1))
    filing.labels(*({"id": id_, "label": 1} for id_ in ("old", "to come", "unknown")))
    expire(filing.archive, 10 * DAY)
    assert len(filing.ids("labels")) == 4
    filing.events(event("to come", 50), event("before any event", 50))
    expire(filing.archive, 10 * DAY)
    assert filing.ids("labels") == ["before any event", "to come"]
    filing.events(event("last", 99))
    expire(filing.archive, 10 * DAY)
    assert filing.ids("labels") == []


def test_a_stray_event_does_not_cost_the_archive(filing):
    filing.events(*(event(n, 1) for n in range(1000)), event("probe", 999))
    expire(filing.archive, 10 * DAY)
    assert filing.archive.rows("interactions") == 1001
    filing.events(*(event(n, 999) for n in range(10)))
    expire(filing.archive, 10 * DAY)
    assert filing.archive.rows("interactions") == 11
