"""Which reports labels lead to, and from when training sees them."""

from itertools import count, permutations

import pytest
from msgspec.structs import replace

from sdgad_core.events.layout import DAY, INCOMING, NO_NODE
from sdgad_io.archive import reporter
from sdgad_io.archive.decoding import TRAINERS_KIND
from sdgad_io.archive.reporter import Reporter
from sdgad_io.datasets.replay import replay
from sdgad_io.kafka.records import MADE_UP_FIELD, Partition
from sdgad_io.values.hashing import hash_entities
from sdgad_io.values.parsing import iso_time
from sdgad_schemas.settings.kafka import KafkaSettings
from tests.io.archive.driver import MAPPING, ArchiveDriver, event
from tests.io.archive.test_erasure import text_in
from tests.io.archive.topics import LABELS, OURS, REPORTS, Topics, catch_up, crashing, report

CARDS = replace(MAPPING, entities={"card": "card"})
DELAYED = replace(CARDS, label_delay="7d")


@pytest.fixture
def driver(tmp_path):
    return ArchiveDriver(tmp_path, CARDS)


def label(id_, day, value=1):
    return {"id": str(id_), "label": value, "labeled_at": day}


def verdicts(published):
    return [(one["id"], one["label"]) for one in published]


def days_due(driver):
    with driver.snapshot() as data:
        return (data.source.reports["due"] / DAY).tolist()


def test_a_fraud_label_gains_its_payments_nodes_and_nothing_else_is_reported(topics, driver):
    topics.send(OURS, event("a", 1, card="4111"), event("cash", 1, dst=None), event("b", 1))
    topics.send(OURS, event("a", 2, card="4111"), event("own", 2, label=1))
    topics.send(LABELS, label("a", 3), label("cash", 4), label("b", 3, 0), label("own", 3, None))
    first, cash = report(topics, driver)
    assert first == {
        "id": "a",
        "src": "ann",
        "dst": "shop",
        "entities": {"card": "4111"},
        "time": iso_time(DAY),
        "label": 1,
        "labeled_at": iso_time(3 * DAY),
    }
    assert (cash["id"], cash["dst"], cash["entities"]) == ("cash", None, {})
    assert driver.archive.index.labels == 4


def test_a_rebuild_trains_on_its_predecessors_reports_and_still_reports_labels(topics, driver):
    events, erasures, reports = (
        Partition(f"old.{name}", 0) for name in ("interactions", "erasures", "reports")
    )
    topics.settings = KafkaSettings(input_topics=(events.topic, erasures.topic))
    topics.logs[erasures] = []
    topics.send(events, event("a", 1), event("b", 1))
    catch_up(topics, driver)  # while the topic is absent
    topics.send(reports, event("a", 1) | label("a", 3))
    topics.send(reports, event("b", 1) | label("b", 4), kind=TRAINERS_KIND.decode())
    assert report(topics, driver) == []
    assert days_due(driver) == [3, 4]
    topics.send(LABELS, label("b", 4))
    assert verdicts(report(topics, driver)) == [("b", 1)]
    assert days_due(driver) == [3, 4]


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("backfill", [0, 99])
def test_a_withdrawal_is_published_in_any_order(tmp_path, monkeypatch, direct, backfill):
    monkeypatch.setattr(reporter, "_BACKFILL", backfill)
    fraud = (REPORTS, event("a", 1) | label("a", 3)) if direct else (LABELS, label("a", 3))
    records = [fraud, (LABELS, label("a", 4, 0)), (LABELS, label("a", 2, 0))]
    if not direct:
        records[2] = OURS, event("a", 1)
    for n, order in enumerate(permutations(records)):
        topics, driver, published = Topics(), ArchiveDriver(tmp_path / str(n)), []
        for partition, record in order:
            topics.send(partition, record)
            published += report(topics, driver)
        assert verdicts(published) == [("a", 1), ("a", 0)][direct:]
        assert (published[-1]["dst"], published[-1]["labeled_at"]) == ("shop", iso_time(4 * DAY))


def test_of_labels_with_one_date_the_last_stands(topics, driver):
    topics.send(OURS, event("a", 1))
    for value, news in ((1, 1), (1, 0), (0, 1), (1, 1)):
        topics.send(LABELS, label("a", 2, value))
        assert verdicts(report(topics, driver)) == [("a", value)] * news


def test_an_own_label_is_reported_once_there_is_a_delay(topics, driver, tmp_path):
    topics.send(OURS, event("a", 1, label=1), event("b", 1, label=0))
    assert report(topics, driver) == []
    (found,) = report(topics, driver := ArchiveDriver(tmp_path, DELAYED))
    assert (found["id"], found["labeled_at"]) == ("a", iso_time(8 * DAY))
    topics.send(OURS, event("a", 2, label=0))
    assert verdicts(report(topics, driver)) == [("a", 0)]
    assert days_due(driver) == [8, 9]


def test_a_label_for_an_id_that_we_made_up_is_for_one_payment(topics, driver):
    for payer in ("first", "second"):
        topics.send(OURS, event(7, 1, src=payer) | {MADE_UP_FIELD: True})
    topics.send(LABELS, label(7, 2))
    assert [one["src"] for one in report(topics, driver)] == ["second"]


def test_a_report_that_comes_ahead_of_a_second_file_is_not_for_the_first(topics, driver):
    first, second = (event(7, day) | {MADE_UP_FIELD: True} for day in (1, 2))
    topics.send(OURS, first)
    topics.send(REPORTS, second | label(7, 3))
    topics.send(OURS, second)
    assert (report(topics, driver), driver.standing()) == ([], "-1")


def test_a_label_waits_for_its_payment_and_is_counted(topics, driver, tmp_path):
    counter = Reporter(driver.archive)
    topics.send(LABELS, label("a", 2), label("a", 3), label("b", 2))
    assert (report(topics, driver), counter.waiting()) == ([], 2)
    topics.send(OURS, event("b", 1))
    assert (verdicts(report(topics, driver)), counter.waiting()) == ([("b", 1)], 1)


def test_no_crash_loses_a_report_and_no_start_repeats_one(tmp_path, monkeypatch):
    for step in count():
        topics, driver = Topics(), ArchiveDriver(folder := tmp_path / str(step))
        topics.send(OURS, event("a", 1), event("b", 1))
        topics.send(LABELS, label("a", 2), label("b", 2))
        crashed = crashing(monkeypatch, step, lambda t=topics, d=driver: report(t, d))
        report(topics, ArchiveDriver(folder))
        assert len(topics.logs[REPORTS]) == 2
        if not crashed:
            break
    assert step > 8
    assert report(topics, ArchiveDriver(tmp_path / "a new disk")) == []


def test_merged_files_keep_their_unreported_rows(topics, driver):
    for n in range(20):
        topics.send(OURS, event(n, 1))
        topics.send(LABELS, label(n, 2))
        report(topics, driver) if n < 10 else catch_up(topics, driver)
    assert sorted(int(one["id"]) for one in report(topics, driver)) == list(range(10, 20))


def test_a_fresh_label_reads_only_its_own_segment_and_passes_a_backfill(
    topics, driver, monkeypatch
):
    monkeypatch.setattr(reporter, "_BACKFILL", 5)
    monkeypatch.setattr(reporter, "_STEP_ROWS", 1)
    for part in range(5):
        topics.send(OURS, *(event(10 * part + n, 1) for n in range(10)))
        report(topics, driver)
    steps, read, plain, worker = [], [], driver.archive.read, Reporter(driver.archive)
    for labels in ([label(n, 2) for n in range(1, 50)], [label(0, 3)]):
        topics.send(LABELS, *labels)
        catch_up(topics, driver)
        read.clear()
        monkeypatch.setattr(driver.archive, "read", lambda s, c: read.append(s) or plain(s, c))
        worker.step(lambda named: steps.append(sorted(map(int, named.ids))))
    assert steps == [list(range(40, 50)), [0]]
    assert [s for s in read if s.table == "interactions"] == driver.archive.segments(
        "interactions"
    )[:1]
    assert {int(one["id"]) for one in report(topics, driver)} >= set(range(1, 40))


def test_a_report_from_others_is_a_label_and_counts_in_training(topics, driver):
    topics.send(OURS, event("a", 1), event("b", 2))
    topics.send(REPORTS, event("a", 1) | label("a", 3), event("unknown", 1) | label("unknown", 4))
    topics.send(REPORTS, {"id": "unreadable"})
    assert report(topics, driver) == []
    assert (driver.standing(), days_due(driver)) == ("1-", [3, 4])


@pytest.mark.parametrize("partition", [LABELS, REPORTS])
@pytest.mark.parametrize(("sent_after", "first_to_see"), [(0, 6), (5, 6), (20, 21), (38, 39)])
def test_no_event_sees_a_label_before_its_time_or_its_arrival(
    topics, driver, partition, sent_after, first_to_see
):
    """The archive begins after all of it, and publishes only then."""
    for day in range(40):
        topics.send(OURS, event(day, day))
        if day == sent_after:
            topics.send(partition, event(0, 0) | label(0, 5))
    report(topics, driver)
    with driver.snapshot() as data:
        (replayed,) = replay(data.source)
    counts = replayed.batch.contexts["reports"]["counts"][:, 1, INCOMING, -1]
    assert counts.tolist() == [day >= first_to_see for day in range(40)]


def test_a_stray_clock_makes_no_label_much_later(topics, driver):
    topics.send(OURS, *(event(n, n) for n in range(20)), event("stray", 300))
    topics.send(LABELS, label(0, 19))
    topics.send(OURS, *(event(f"after{n}", 20) for n in range(20)))
    report(topics, driver)
    assert days_due(driver) == [20]


def test_a_forgotten_accounts_reports_go_and_no_more_come(topics, driver, tmp_path):
    topics.send(OURS, *(event(f"gone{n}", 1, src="zoe") for n in range(3)), event("other", 1))
    topics.send(LABELS, label("gone0", 2), label("other", 2))
    topics.send(REPORTS, event("gone unseen", 1, dst="zoe") | label("gone unseen", 2))
    report(topics, driver)
    topics.forget("zoe")
    topics.send(LABELS, label("gone0", 3, 0), label("gone1", 3))
    topics.send(REPORTS, event("gone2", 1, src="zoe") | label("gone2", 3))
    assert report(topics, driver) == []
    assert "zoe" not in text_in(tmp_path)
    assert (driver.ids("reports"), days_due(driver)) == (["other"], [2])


def test_a_forgotten_card_leaves_its_payments_and_their_reports(topics, driver, tmp_path):
    topics.send(OURS, event("a", 1, card="SECRET"), event("b", 1, card="SECRET"))
    topics.send(OURS, event("c", 1, card="other"))
    topics.send(LABELS, label("a", 2))
    report(topics, driver)
    node = hash_entities("card", ["SECRET"]).item()
    topics.send(OURS, None, kind=f"forget {node} {node} src")
    topics.send(LABELS, label("b", 3), label("c", 4))
    assert [one["entities"] for one in report(topics, driver)] == [{}, {"card": "other"}]
    for reread in (False, True):
        catch_up(topics, driver, reread)
        assert "SECRET" not in text_in(tmp_path)
    assert driver.ids("interactions") == driver.ids("reports") == ["a", "b", "c"]
    topics.send(OURS, event("later", 5, card="SECRET"))
    catch_up(topics, driver)
    assert "SECRET" in text_in(tmp_path)


def test_it_gains_fields_and_rewrites_nothing(topics, tmp_path):
    topics.send(OURS, event("old", 1, card="1", fee=1))
    topics.send(LABELS, label("old", 1))
    report(topics, ArchiveDriver(tmp_path))
    files = set(tmp_path.glob("*/*.parquet"))
    driver = ArchiveDriver(tmp_path, replace(CARDS, numeric={"amount": "amount", "fee": "fee"}))
    assert set(tmp_path.glob("*/*.parquet")) == files
    for n in range(17):  # enough for a merge
        topics.send(OURS, event(n, 2, card="1", fee=2))
        catch_up(topics, driver)
    with driver.snapshot() as data:
        (chunk,) = data.source.chunks(99)
    assert (chunk.events["entities"][:, 0] == NO_NODE).tolist() == [True] + [False] * 17
    assert {field.name: at for field, at in data.since.items()} == {
        "amount": 18,
        "kind": 18,
        "fee": 1,
        "card": 1,
    }


def test_a_frozen_archive_outlasts_changes(topics, driver):
    topics.send(OURS, event("a", 1, src="zoe"))
    catch_up(topics, driver)
    with driver.archive.frozen() as frozen:
        topics.forget("zoe")
        catch_up(topics, driver)
        assert [part["id"].to_pylist() for part in frozen.scan("interactions")] == [["a"]]
    assert not any(driver.archive.scratch.iterdir())
