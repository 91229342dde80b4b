"""What `sdgad forget` takes from an archive, and that it stays away."""

from itertools import count

import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from sdgad_io.archive import intake
from sdgad_io.kafka.records import MADE_UP_FIELD, Partition
from sdgad_io.values.hashing import Hashing
from tests.io.archive.driver import MAPPING, ArchiveDriver, as_format_1, event
from tests.io.archive.topics import ALERTS, LABELS, OURS, THEIRS, Topics, catch_up, crashing


def text_in(folder):
    """Of every file, whether or not the index names it."""
    tables = [pq.read_table(file).to_pylist() for file in folder.rglob("*.parquet")]
    return f"{tables} {(folder / 'index.json').read_text()}"


def judged(topics, *ids):
    topics.send(LABELS, *({"id": id_, "label": 1} for id_ in ids))
    topics.send(ALERTS, *({"id": id_, "time": "1970-01-02"} for id_ in ids))


def test_through_any_crash_its_past_goes_and_stays_away_and_its_future_stays(tmp_path, monkeypatch):
    def contents():
        return [sorted(driver.ids(table)) for table in ("interactions", "labels", "alerts")]

    for step in count():
        topics, driver = Topics(), ArchiveDriver(folder := tmp_path / str(step))
        topics.send(OURS, event("gone-paid", 1, src="zoe"), event("other", 1))
        topics.send(THEIRS, event("gone-was-paid", 1, dst="zoe"))
        judged(topics, "gone-paid", "other", "gone-unread")
        catch_up(topics, driver)
        topics.send(THEIRS, event("gone-unread", 2, src="zoe", dst="zoe"))
        topics.forget("zoe")
        topics.send(OURS, event("later", 0, src="zoe"))
        topics.send(THEIRS, event("later too", 3, src="zoe"))
        judged(topics, "later")
        crashed = crashing(monkeypatch, step, lambda t=topics, f=driver: catch_up(t, f))
        judged(topics, "gone-was-paid")
        driver = ArchiveDriver(folder)
        for reread in (False, True):
            catch_up(topics, driver, reread)
            assert contents() == [["later", "later too", "other"], *[["later", "other"]] * 2]
            assert "gone" not in text_in(folder)
            topics.starts[OURS] = 3  # Kafka drops the request
        if not crashed:
            break
    assert step > 10


def test_a_partition_that_is_read_after_the_request_brings_nothing_back(topics, driver, tmp_path):
    topics.send(unread := Partition("more", 0), event("gone", 1, src="zoe"), event("other", 1))
    judged(topics, "gone")
    topics.forget("zoe", partition=Partition("sdgad.erasures", 0))
    catch_up(topics, driver)
    topics.settings = replace(topics.settings, input_topics=(unread.topic,))
    catch_up(topics, driver)
    assert driver.ids("interactions") == ["other"]
    assert "gone" not in text_in(tmp_path)
    assert "zoe" not in text_in(tmp_path)


def test_an_earlier_sites_request_covers_history_that_is_sent_again(topics, driver):
    topics.forget("zoe", partition=(earlier := Partition("old.erasures", 0)))
    topics.settings = replace(topics.settings, input_topics=(earlier.topic,))
    topics.send(OURS, event("gone", 0, src="zoe"), event("other", 0), kind="warm")
    catch_up(topics, driver)
    assert driver.ids("interactions") == ["other"]


def test_a_producers_fast_clock_saves_no_event(topics, driver):
    topics.send(THEIRS, event("gone", 1, src="zoe"), timestamp=2**42)
    catch_up(topics, driver)
    topics.forget("zoe")
    topics.logs[OURS][0].timestamp = lambda: (1, 2**42)
    for reread in (False, True):
        catch_up(topics, driver, reread)
        assert driver.ids("interactions") == []


def test_only_the_side_that_is_named_goes_and_only_by_a_request_on_our_topic(topics, tmp_path):
    driver = ArchiveDriver(tmp_path, replace(MAPPING, bipartite=True))
    topics.send(OURS, event("payer", 1, src="17"), event("payee", 1, dst="17"))
    topics.forget("17", side="dst")
    topics.forget("17", partition=THEIRS)
    catch_up(topics, driver)
    assert driver.ids("interactions") == ["payer"]


@pytest.mark.parametrize(("bipartite", "left"), [(False, []), (True, ["payer"])])
def test_a_payees_request_reaches_a_rebuild_that_has_one_id_space(
    topics, tmp_path, bipartite, left
):
    driver = ArchiveDriver(tmp_path, replace(MAPPING, bipartite=bipartite))
    topics.send(OURS, event("payer", 1, src="17"))
    topics.forget("17", side="dst")
    catch_up(topics, driver)
    assert driver.ids("interactions") == left


@pytest.mark.parametrize(
    ("bipartite", "side", "gone"),
    [(True, "src", "payer 991"), (True, "dst", "payee 991"), (False, None, "991")],
)
def test_a_request_spares_the_strangers_whose_hashes_overlapped(
    topics, tmp_path, bipartite, side, gone
):
    driver = ArchiveDriver(tmp_path, replace(MAPPING, bipartite=bipartite))
    events = [event(f"payer {name}", 1, src=name) for name in ("991", "996")]
    events += [event(f"payee {name}", 1, dst=name) for name in ("991", "996")]
    topics.send(OURS, *events)
    topics.forget("991", side=side)
    catch_up(topics, driver)
    assert driver.ids("interactions") == [e["id"] for e in events if gone not in e["id"]]


def test_format_1s_request_for_a_payee_still_finds_it(topics, tmp_path):
    driver = ArchiveDriver(tmp_path, replace(MAPPING, bipartite=True))
    topics.send(OURS, event("asked for", 1, dst="996"), event("another", 1, dst="991"))
    topics.send(OURS, None, kind=f"forget {Hashing.OVERLAPPING.payees(['996'])[0]}")
    catch_up(topics, driver)
    assert driver.ids("interactions") == ["another"]


def test_another_files_row_keeps_its_own_label_and_gains_none(topics, driver):
    for day, src in enumerate(("zoe", "ann")):
        topics.send(OURS, *(event(n, day, src=src, **{MADE_UP_FIELD: True}) for n in range(2)))
        topics.send(LABELS, {"id": day, "label": 1})
    catch_up(topics, driver)
    topics.forget("zoe")
    catch_up(topics, driver)
    assert (driver.ids("interactions"), driver.ids("labels")) == (["0", "1"], ["1"])


def test_a_thousand_requests_rewrite_a_file_once_and_the_others_never(topics, driver, monkeypatch):
    monkeypatch.setattr(intake, "SEGMENT_ROWS", 1000)
    accounts = [f"a{n}" for n in range(3000)]
    topics.send(THEIRS, *(event(account, 1, src=account) for account in accounts))
    catch_up(topics, driver)
    before = driver.archive.index
    topics.forget(*accounts[:2000:2])
    catch_up(topics, driver)
    after = driver.archive.index
    assert driver.ids("interactions") == accounts[1:2000:2] + accounts[2000:]
    assert before.segments[-1] in after.segments
    assert after.written - before.written == 5  # the requests, and two files and their ids
    catch_up(topics, driver)
    assert driver.archive.index == after


def test_a_request_that_the_first_release_passed_over_is_carried_out(topics, driver, tmp_path):
    topics.send(OURS, event("gone", 1, src="zoe"))
    topics.send(THEIRS, event("gone too", 1, src="zoe"))
    topics.forget("zoe")
    for partition in (OURS, THEIRS):
        topics.send(partition, event(f"later on {partition.topic}", 2, src="zoe"))
    judged(topics, "gone")
    request = topics.logs[OURS][1]
    request.headers, headers = lambda: None, request.headers
    catch_up(topics, driver)
    as_format_1(tmp_path, topics.ids)
    request.headers = headers
    assert "gone" in text_in(tmp_path)

    topics.send(Partition(THEIRS.topic, 1), event("new", 2))
    catch_up(topics, driver := ArchiveDriver(tmp_path))
    assert driver.ids("interactions") == ["later on sdgad.interactions", "later on payments", "new"]
    assert "gone" not in text_in(tmp_path)
