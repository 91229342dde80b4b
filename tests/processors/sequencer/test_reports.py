"""Reports wait for the events' time, and the stream equals the file."""

from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from sdgad_core.events.layout import NO_NODE
from sdgad_core.events.operations import Operation
from sdgad_core.events.updates import REPORT_UPDATE
from sdgad_io.kafka.records import Partition, ProducerRecord
from sdgad_io.site import control_records, position_records
from sdgad_io.topics.names import Topics
from sdgad_io.values.hashing import hash_words
from sdgad_processors.monitoring.input_problems import traffic_problems
from sdgad_processors.sequencer.reports import queue, schedule, waiting
from sdgad_processors.wire import frames
from sdgad_processors.wire.frames import NODE, UpdatesFrame
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings
from tests.processors.driver import NOW, SEQUENCER, Driver, payment, payments, report
from tests.processors.memory_kafka import Crash

DAY = 86_400
OLD = NOW - 300 * DAY
ENTITIES = ("device", "card")


def counts(driver):
    """Applied, late and waiting."""
    at = driver.position
    return at.applied_reports, at.late_reports, sum(one.waiting for one in at.reports)


def sent_frames(driver):
    layout = driver.position.site.layout
    records = driver.kafka.records(driver.topics.frames)
    return [frames.decode(record.value, UpdatesFrame, layout) for record in records]


def reported_nodes(driver):
    updates = b"".join(frame.reports for frame in sent_frames(driver))
    return sorted(np.frombuffer(updates, REPORT_UPDATE)["node"].tolist())


def nodes(*accounts):
    return sorted(hash_words(accounts).tolist())


def send(driver, *records):
    driver.produce(*records)
    settle(driver)


def settle(driver):
    driver.run(3.3, tick=0.3)


def forget(driver, *accounts):
    for node in nodes(*accounts):
        request = control_records.request(driver.topics.interactions, Operation.FORGET, node)
        driver.kafka.append(request)


def traffic(random, count=240):
    """With missing payees and entities. Many reports share a time, and some are withdrawn."""
    records, reports = payments(count, random), []
    for record in records:
        record["device"] = random.choice([None, "d1", "d2", "d3"])
        record["card"] = random.choice([None, f"card-{record['src']}"])
        if random.random() < 0.2:
            del record["dst"]
        for label in random.choice([[], [], [1], [1, 1], [1, 0]]):
            known_at = record["time"] + random.choice([0, 1, 5, 20, 20 - record["time"] % 20])
            known_at += 0.5 * (not label)
            reports.append(report(record, known_at, label, ENTITIES))
    return records, reports


@pytest.mark.parametrize("seed", range(12))
def test_shuffled_reports_written_first_give_the_files_scores_through_crashes(seed, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(waiting, "CAPACITY", random.choice([8, 40, 1000]))
    monkeypatch.setattr(waiting, "BLOCK", 4)
    driver = Driver(
        inputs=random.randint(1, 3),
        entities=ENTITIES,
        expire_after=random.choice(["never", "4s"]),
        batch_size=random.choice([1, 4, 40]),
        checkpoint_interval_ms=20,
    )
    records, reports = traffic(random)
    random.shuffle(reports)
    driver.report(*reports[:50], b"junk", None, *reports[50:])
    for record in records:
        driver.produce(record, partition=random.randrange(len(driver.inputs)))

    def hazard(moment):
        if random.random() < 0.03:
            raise Crash(moment)

    driver.hazard = hazard
    for _ in range(400):
        driver.now += 0.01
        driver.fetch_size = random.randint(1, 30)
        driver.turn(random.choice([SEQUENCER, *driver.owners]))
    driver.hazard, driver.fetch_size = lambda moment: None, 500
    for _ in range(40):
        if len(driver.scores) < len(records):
            driver.run(0.5, tick=0.025)
    driver.assert_equals_backtest(records, reports)
    assert driver.backtest(records, reports) != driver.backtest(records)
    due = sum(one["labeled_at"] < records[-1]["time"] for one in reports)
    assert counts(driver) == (due, 0, len(reports) - due)
    assert [letter.value for letter in driver.dead_letters] == [b"junk"]


def test_events_at_a_reports_own_instant_do_not_see_it_in_any_batch():
    driver, fraud = Driver(), payment(0, OLD)
    driver.report(known := report(fraud, OLD + 5))
    records = [fraud, payment(1, OLD + 5), payment(2, OLD + 5), payment(3, OLD + 6)]
    for record in records:
        assert not driver.position or counts(driver) == (0, 0, 1)
        send(driver, record)
    assert counts(driver) == (1, 0, 0)
    driver.assert_equals_backtest(records, [known])


def test_events_wait_for_reports_that_are_written_and_unread():
    driver, records = Driver(), [payment(0, OLD), payment(1, OLD + 9)]
    driver.report(known := report(records[0], OLD + 5))
    driver.unanswered = set(driver.report_inputs)
    send(driver, *records)
    assert driver.scores == []
    driver.unanswered = set()
    settle(driver)
    driver.assert_equals_backtest(records, [known])


def test_waiting_reports_are_no_lag_and_do_not_grow_the_position():
    driver = Driver()
    driver.fetch_size = 5000
    send(driver, *(payment(n, OLD + n) for n in range(9)))
    before = driver.position
    driver.report(*(report(payment(n, OLD), OLD + DAY + n * 7919 % 3000) for n in range(3000)))
    settle(driver)
    assert counts(driver) == (0, 0, 3000)
    assert driver.running[SEQUENCER].client.acknowledged[driver.report_inputs[0]] == 3000
    assert len(driver.kafka.records(driver.topics.sequencer_positions)[-1].value) < 2000
    for unmoved in "stream_time", "reorder_window", "batch":
        assert getattr(driver.position, unmoved) == getattr(before, unmoved)


@pytest.mark.parametrize("stray_time", [OLD + 600, OLD + 10 * DAY, NOW - DAY, NOW + 1800])
def test_a_stray_clock_takes_only_its_own_nodes_reports(stray_time):
    start = OLD if stray_time < NOW else NOW - 2 * DAY
    driver, records = Driver(), [payment(n, start + 10 * n) for n in range(10)]
    other = payment("other", start, "bob", "cafe")
    reports = [report(records[0], start + 55), report(other, start + 56)]
    driver.report(*reports)
    send(driver, *records[:5])
    send(driver, payment("stray", stray_time, "bob", "zed"))
    driver.running.clear()
    driver.report(more := report(records[1], start + 75))
    settle(driver)
    assert (counts(driver), reported_nodes(driver)) == ((0, 0, 3), nodes("bob"))
    send(driver, *records[5:])
    assert counts(driver) == (3, 0, 0)
    assert reported_nodes(driver) == nodes("bob", "cafe", *["alice", "shop"] * 2)
    found = sorted((s["id"], s["score"]) for s in driver.scores if s["id"] != "stray")
    assert found == driver.backtest(records, [*reports, more])


def test_a_stray_clock_does_not_withdraw_another_nodes_fraud_early():
    driver, records = Driver(), [payment(n, OLD + 10 * n) for n in range(10)]
    driver.report(*(reports := [report(records[0], OLD + 5), report(records[0], OLD + DAY, 0)]))
    send(driver, *records[:5])
    send(driver, stray := payment("stray", OLD + 2 * DAY, "bob", "cafe"))
    send(driver, *records[5:])
    driver.assert_equals_backtest([*records, stray], reports)


@pytest.mark.parametrize("capacity", [2, 1000])
def test_the_first_event_after_a_pause_has_its_reports_in_memory_or_not(capacity, monkeypatch):
    monkeypatch.setattr(waiting, "CAPACITY", capacity)
    driver, records = Driver(), [payment(n, OLD + n, f"a{n % 3}") for n in range(12)]
    driver.report(*(reports := [report(record, record["time"] + DAY) for record in records]))
    send(driver, *records)
    for n in range(5):
        send(driver, later := payment(f"later {n}", OLD + 2 * DAY + n, f"a{n}", "cafe"))
        records.append(later)
    driver.assert_equals_backtest(records, reports)
    assert counts(driver) == (12, 0, 0)


@pytest.mark.parametrize("expire_after", ["never", "35d"])
def test_events_that_are_months_apart_still_equal_the_file(expire_after):
    driver = Driver(expire_after=expire_after)
    records = [payment(n, OLD + n // 2 * 40 * DAY + n, f"a{n % 3}") for n in range(14)]
    reports = [report(record, record["time"] + DAY) for record in records]
    driver.report(*reports)
    for record in records:
        send(driver, record)
        driver.kill(SEQUENCER)
    driver.assert_equals_backtest(records, reports)


def test_a_late_report_applies_on_an_idle_site():
    driver, records = Driver(), [payment(0, OLD), payment(1, OLD + 9, "bob", "cafe")]
    send(driver, *records)
    driver.report(known := report(records[0], OLD + 5))
    settle(driver)
    assert (counts(driver), reported_nodes(driver)) == ((1, 1, 0), nodes("alice", "shop"))
    records.append(payment(2, OLD + 10))
    send(driver, records[-1])
    driver.assert_equals_backtest(records, [known])


@pytest.mark.parametrize("copies", [300, 1000])
@pytest.mark.parametrize("crashes", [False, True])
def test_a_report_behind_late_ones_reaches_its_event(copies, crashes):
    driver = Driver(reorder_window_ms=20)
    records = [payment(n, OLD + n) for n in (*range(6), 7, 9)]
    reports = [report(records[n], OLD + at) for n, at in enumerate((1, 6, 8))]
    driver.report(reports[0])
    send(driver, *records[:6])
    driver.report(*reports[:1] * copies, *reports[1:])
    for record in records[6:]:
        driver.produce(record)
        driver.run(0.075 if copies > 500 else 0.05, tick=0.025)
        if crashes:
            driver.kill(SEQUENCER)
    settle(driver)
    driver.assert_equals_backtest(records, reports)
    assert counts(driver)[2] == 0
    assert crashes or counts(driver)[:2] == (copies + 3, copies)


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("capacity", [2500, 10_000])
def test_too_many_reports_between_two_events_are_a_backfill(crashes, capacity, monkeypatch):
    monkeypatch.setattr(schedule, "MOST_BETWEEN", 2000)
    monkeypatch.setattr(waiting, "CAPACITY", capacity)
    driver, records = Driver(checkpoint_interval_ms=10), [payment(n, OLD + n) for n in range(5)]
    send(driver, *records)
    driver.fetch_size = 2500
    driver.report(*(report(payment(f"r{n}", OLD, f"a{n}", "cafe"), OLD + 5) for n in range(6000)))
    driver.report(timely := report(records[0], OLD + 7))
    for at in 6, 8:
        records.append(payment(at, OLD + at))
        driver.produce(records[-1])
        driver.run(0.1, tick=0.025)
        assert str(at) in driver.scored
        assert counts(driver)[0] < 2000
        if crashes:
            driver.kill(SEQUENCER)
    driver.run(1.5, tick=0.025)
    assert counts(driver) == (6001, 6001, 0)
    assert len(set(reported_nodes(driver))) == 6003
    if capacity > 6000:
        driver.assert_equals_backtest(records, [timely])


def test_a_replay_with_no_more_between_any_two_events_is_exact(monkeypatch):
    monkeypatch.setattr(schedule, "MOST_BETWEEN", 50)
    driver, records = Driver(), [payment(n, OLD + n + DAY * max(n - 4, 0)) for n in range(12)]
    reports = [
        report(payment(f"{one['id']}-{n}", OLD), one["time"])
        for one in records[:-1]
        for n in range(50)
    ]
    driver.report(*reports)
    for record in records:
        send(driver, record)
    driver.assert_equals_backtest(records, reports)
    assert counts(driver)[1] == 0


def test_the_first_event_after_an_upgrade_does_not_wait_for_old_reports():
    driver = Driver(checkpoint_interval_ms=10)
    send(driver, payment(0, NOW - 5))
    stored = position_records.encode(replace(driver.position, horizon=None, reports=[]))
    driver.kafka.append(ProducerRecord(driver.topics.sequencer_positions, stored, None, 0))
    driver.running.clear()
    driver.report(*(report(payment(f"r{n}", OLD, f"a{n}"), OLD + DAY) for n in range(3000)))
    settle(driver)
    driver.kill(SEQUENCER)
    driver.produce(payment(1, NOW))
    driver.run(0.1, tick=0.025)
    assert "1" in driver.scored
    assert counts(driver)[0] < 1000
    driver.run(1, tick=0.025)
    assert counts(driver) == (3000, 3000, 0)


def test_a_takeover_decodes_little_but_the_reports_that_wait(monkeypatch):
    monkeypatch.setattr(waiting, "BLOCK", 100)
    driver, decoded, decode = Driver(), [], queue.ReportDecoder.decode
    far = report(payment("far", OLD), OLD + 99 * DAY)
    driver.report(far, *[report(payment(0, OLD), OLD + 1)] * 2000, far)
    send(driver, *(payment(n, OLD + n) for n in range(5)))

    def counting(self, partition, offsets, *rest):
        decoded.extend(offsets)
        return decode(self, partition, offsets, *rest)

    monkeypatch.setattr(queue.ReportDecoder, "decode", counting)
    driver.kill(SEQUENCER)
    settle(driver)
    assert (counts(driver), driver.position.skipped) == ((2000, 0, 2), {})
    assert len(decoded) <= 200


def test_events_do_not_wait_for_a_backfill_which_is_applied_once():
    driver = Driver(checkpoint_interval_ms=10)
    send(driver, payment(0, OLD))
    driver.fetch_size = 2000
    driver.report(*(report(payment(f"r{n}", OLD - 9, f"a{n}"), OLD - 5) for n in range(10_000)))
    driver.produce(payment(1, OLD + 1))
    driver.run(0.075, tick=0.025)
    assert "1" in driver.scored
    assert 0 < counts(driver)[0] <= 3 * 128
    driver.kill(SEQUENCER)
    driver.run(2.5, tick=0.025)
    assert counts(driver) == (10_000, 10_000, 0)
    assert len(reported_nodes(driver)) == 20_000


def test_a_backfill_queues_few_reports_before_a_role_that_cannot_keep_up():
    driver = Driver()
    send(driver, payment(0, OLD))
    driver.fetch_size, driver.down = 2000, set(driver.owners[1:])
    driver.report(*(report(payment(f"r{n}", OLD - 9, f"a{n}"), OLD - 5) for n in range(10_000)))
    for n in range(100):
        driver.produce(payment(f"live {n}", OLD + n))
        driver.run(0.025, tick=0.025)
    assert 0 < counts(driver)[0] < 7000
    driver.down = set()
    driver.run(0.1, tick=0.025)
    assert "live 99" in driver.scored


def test_a_flood_of_due_reports_keeps_to_the_frames_size_and_the_sequencers_lead():
    driver = Driver(kafka=KafkaSettings(max_frame_bytes=131_072), max_batches_ahead=4, shape=(1, 1))
    driver.fetch_size, records = 20_000, [payment(0, OLD), payment(1, OLD + 9)]
    reports = [report(payment(f"r{n}", OLD, f"a{n % 50}"), OLD + 5) for n in range(20_000)]
    driver.report(*reports)
    driver.down = set(driver.owners[1:])
    send(driver, *records)
    assert 0 < counts(driver)[0] <= 4 * 2048
    driver.down = set()
    settle(driver)
    assert max(len(r.value) for r in driver.kafka.records(driver.topics.frames)) <= 131_072
    driver.assert_equals_backtest(records, reports)


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("capacity", [1, 1000])
def test_a_waiting_report_does_not_bring_a_forgotten_account_back(crashes, capacity, monkeypatch):
    monkeypatch.setattr(waiting, "CAPACITY", capacity)
    driver, frauds = Driver(), [payment(n, OLD + n) for n in range(3)]
    driver.report(*(report(fraud, OLD + 50) for fraud in frauds))
    send(driver, *frauds)
    forget(driver, "alice", "nobody")
    settle(driver)
    if crashes:
        driver.running.clear()
    driver.report(report(payment("since", OLD + 40), OLD + 51))
    send(driver, *(payment(n, OLD + 60, "bob", "cafe") for n in range(5, 9)))
    assert reported_nodes(driver) == nodes("alice", *["shop"] * 4)
    assert driver.position.reports[0].excluded == b""


@pytest.mark.parametrize("most", [0, 10])
def test_forgetting_covers_a_backfill_that_is_still_unread(most, monkeypatch):
    monkeypatch.setattr(queue, "MOST_EXCLUSIONS", most)
    driver = Driver(checkpoint_interval_ms=10)
    send(driver, payment(0, OLD))
    driver.report(*(report(payment(f"r{n}", OLD - 9, "bob"), OLD - 5) for n in range(4000)))
    driver.report(report(payment("last", OLD - 9), OLD - 5))
    forget(driver, "alice")
    driver.run(0.1, tick=0.025)
    assert counts(driver)[0] < 4000
    driver.running.clear()
    driver.run(1, tick=0.025)
    assert counts(driver)[0] == 4001
    assert set(reported_nodes(driver)) == set(nodes("bob", "shop"))


def test_a_report_that_is_due_just_after_a_request_in_its_batch_is_covered():
    driver = Driver(reorder_window_ms=3000)
    driver.report(report(payment(0, NOW - 9), NOW + 0.5))
    forget(driver, "alice")
    driver.produce(payment(1, NOW + 1, "bob", "cafe"))
    driver.run(15, tick=5)
    assert (driver.position.batch, reported_nodes(driver)) == (1, nodes("shop"))


def test_however_many_were_forgotten_a_takeover_keeps_the_other_nodes_reports(monkeypatch):
    monkeypatch.setattr(queue, "MOST_EXCLUSIONS", 1)
    driver, frauds = Driver(), [payment(n, OLD, f"a{n}") for n in range(5)]
    driver.report(*(report(fraud, OLD + 50) for fraud in frauds))
    send(driver, *frauds)
    for accounts in ("a0", "a3"), ("a1", "a4"):
        forget(driver, *accounts)
        settle(driver)
        assert driver.position.reports[0].excluded == b""
        driver.running.clear()
    send(driver, *(payment(n, OLD + 60) for n in range(5, 9)))
    assert reported_nodes(driver) == nodes("a2", *["shop"] * 5)
    assert "lost" not in driver.position.skipped
    assert driver.position.reports[0].struck == b""


def test_an_unreadable_report_is_a_dead_letter_and_many_are_a_problem():
    driver, good = Driver(), report(payment(0, OLD), OLD)
    driver.report(good | {"time": "soon"}, good | {"labeled_at": NOW + 500 * DAY})
    driver.report(good | {"src": None, "dst": None}, good | {"label": None}, good)
    settle(driver)
    assert driver.position.dead_letters == {"bad_time": 1, "future_time": 1, "missing_endpoint": 1}
    assert {letter.headers["topic"] for letter in driver.dead_letters} == {driver.topics.reports}
    assert (driver.position.skipped, counts(driver)) == ({"null_label": 1}, (0, 0, 1))
    assert traffic_problems(driver.position, []) == []
    driver.report(*[b"junk"] * 100)
    settle(driver)
    (problem,) = traffic_problems(driver.position, [])
    assert (problem.cause, problem.subject) == ("dead_letters", driver.topics.reports)


def test_waiting_reports_that_retention_removed_stop_a_takeover_until_they_are_given_up():
    driver = Driver()
    driver.report(*(report(payment(n, OLD), OLD + 50) for n in range(5)))
    settle(driver)
    driver.kafka.starts[driver.report_inputs[0]] = 2
    driver.running.clear()
    with pytest.raises(UserError, match=r"Offset 0 of sdgad\.reports.*--skip-lost-input"):
        settle(driver)
    driver.retune(skip_lost_input=True)
    send(driver, payment(9, OLD + 60))
    assert (driver.position.skipped, counts(driver)) == ({"lost": 2}, (3, 0, 0))


def test_a_recreated_topic_of_reports_is_noticed():
    driver = Driver()
    settle(driver)
    driver.kafka.ids[driver.topics.reports] = "second"
    driver.running.clear()
    with pytest.raises(UserError, match=r"sdgad\.reports was deleted and made again"):
        settle(driver)


@pytest.mark.parametrize(
    ("inputs", "former"),
    [
        (("old.interactions", "old.erasures"), ("old.reports",)),
        (("bank.interactions",), ()),
        (("bank.reports",), ()),
        (("old.interactions", "old.erasures", "old.reports"), ()),
    ],
)
def test_only_an_earlier_sites_topic_is_taken_for_reports(inputs, former):
    assert Topics(KafkaSettings(input_topics=inputs)).report_inputs == ("sdgad.reports", *former)


def test_a_rebuild_merges_its_predecessors_reports_with_its_own():
    driver = Driver(kafka=KafkaSettings(input_topics=("old.interactions", "old.erasures")))
    driver.inputs.append(Partition("old.interactions", 0))
    driver.report_inputs.append(Partition("old.reports", 0))
    records, reports = traffic(Random(0), 60)
    driver.report(*reports[::2], topic="old.reports")
    driver.report(*reports[1::2])
    driver.produce(*records, topic="old.interactions")
    settle(driver)
    driver.assert_equals_backtest(records, reports)


def test_missing_nodes_are_spread_and_cost_a_batch_little():
    sizes = {}
    for payees in True, False:
        driver = Driver(history=32, shape=(4, 1), kafka=KafkaSettings(max_frame_bytes=262_144))
        driver.fetch_size = 2000
        driver.down = set(driver.owners[1:])
        send(driver, *(payment(n, OLD + n, f"a{n}", f"b{n}" * payees) for n in range(2000)))
        sizes[payees] = driver.position.batch
    absent = np.zeros(4)
    for record in driver.kafka.records(driver.topics.frames):
        frame = frames.decode(record.value, UpdatesFrame, driver.position.site.layout)
        absent[record.partition] += np.sum(np.frombuffer(frame.nodes, NODE) == NO_NODE)
    assert absent.tolist() == [500] * 4
    assert sizes[False] < sizes[True]
