"""Events far behind the stream, and partitions whose topics lose, gain or change their ids."""

import time
from itertools import count

import pytest

from sdgad_io.archive import intake
from sdgad_io.kafka.records import Partition
from tests.io.archive.driver import ArchiveDriver, event
from tests.io.archive.topics import LABELS, OURS, THEIRS, catch_up, crashing

TODAY, YEAR = 19_000, 365
OTHER = Partition(THEIRS.topic, 1)


def events(name, days):
    return [event(f"{name}{n}", day) for n, day in enumerate(days)]


def test_years_of_backlog_in_several_partitions_survive_any_crash_and_a_rereading(
    topics, tmp_path, monkeypatch
):
    monkeypatch.setattr(intake, "SEGMENT_ROWS", 100)
    days = range(TODAY - 5 * YEAR, TODAY, 12)
    for partition in (OURS, THEIRS, OTHER):
        topics.send(partition, *events(partition, days), event("in seconds", TODAY / 1000))
    expected = sorted(e["id"] for p in (OURS, THEIRS, OTHER) for e in events(p, days))
    for step in count():
        driver = ArchiveDriver(folder := tmp_path / str(step))
        if not crashing(monkeypatch, step, lambda driver=driver: catch_up(topics, driver)):
            break
        catch_up(topics, driver := ArchiveDriver(folder))
        assert sorted(driver.ids("interactions")) == expected
    assert step > 10
    assert catch_up(topics, driver, reread=True) == ["past_time"] * 3
    assert sorted(driver.ids("interactions")) == expected


def test_a_producer_with_a_partition_to_itself_is_left_out_unless_it_warms(topics, tmp_path):
    topics.send(THEIRS, *events("good", [TODAY] * 10))
    catch_up(topics, ArchiveDriver(tmp_path))
    topics.send(OTHER, *events("in seconds", [TODAY / 1000] * 600))
    topics.send(THEIRS, event("marked", TODAY - 401), kind="warm")
    topics.send(OURS, event("warm", TODAY - 5 * YEAR), kind="warm")
    topics.send(OURS, event("old", TODAY - 401), event("late", TODAY - 400))
    assert catch_up(topics, driver := ArchiveDriver(tmp_path)) == ["past_time"] * 602
    assert driver.ids("interactions")[10:] == ["warm", "late"]


def test_a_few_events_dated_years_ahead_leave_nobody_behind(topics, driver):
    for turn in range(3):
        topics.send(THEIRS, *events(f"good{turn}", [TODAY - 3 * YEAR] * 300))
        topics.send(OTHER, *events(f"stray{turn}", [TODAY] * 60))
        assert catch_up(topics, driver) == []


def test_no_number_of_events_that_bear_their_arrival_time_moves_the_clock(topics, driver):
    ahead = (time.time() + 1800) / 86_400
    topics.send(THEIRS, *events("a", [TODAY] * 9 + [ahead] * 300 + [TODAY, TODAY - 401]))
    assert catch_up(topics, driver) == ["past_time"]
    assert driver.ids("interactions")[-1] == "a309"


def test_without_topic_ids_nothing_is_lost_or_doubled_nor_when_they_come(topics, driver):
    ids, topics.ids = topics.ids, {}
    for turn in range(3):
        topics.send(OURS, *events(f"ours{turn}", range(9)))
        topics.send(THEIRS, event(None, turn) | {"id": None})
        topics.send(LABELS, {"id": f"ours{turn}0", "label": 1})
        catch_up(topics, driver, reread=turn == 2)
        topics.ids = ids
    assert (driver.archive.rows("interactions"), driver.archive.rows("labels")) == (30, 3)


@pytest.mark.parametrize("ids", [{}, {THEIRS.topic: "another"}])
def test_a_topic_that_is_made_anew_is_read_from_its_start(topics, driver, ids):
    topics.send(THEIRS, *events("old", range(3)))
    catch_up(topics, driver)
    topics.logs[THEIRS], topics.ids = [], ids
    topics.send(THEIRS, event("new", 4))
    for reread in (False, True):
        catch_up(topics, driver, reread)
        assert driver.ids("interactions") == ["old0", "old1", "old2", "new"]


def test_a_mirror_on_another_cluster_doubles_no_event_that_lacks_an_id(topics, driver):
    for day in range(2):
        topics.send(THEIRS, event(None, day) | {"id": None})
        topics.ids = dict.fromkeys(topics.ids, f"cluster {day}")
        catch_up(topics, driver)
    assert driver.ids("interactions") == ["payments:0:0", "payments:0:1"]
