"""The invariants, on Apache Kafka, with real processes and real RocksDB."""

import json
import time

from sdgad_io.site import position_records
from sdgad_processors.runtime.positions import SequencerPosition
from tests.kafka.harness.site import Subscriber, backtest, wait_until

# Small batches and a short lead make a small file last, and keep every role in mid-stream.
SLOWLY = ("--batch-size", 100, "--max-batches-ahead", 8)


def test_two_workers_give_a_replayed_file_its_backtest_scores(site, payments):
    workers = [site.worker("--model", payments.model) for _ in range(2)]
    for role in "neighborhoods", "scorer":
        wait_until(
            lambda role=role: (
                [w.metric("sdgad_partitions_owned", role=role) for w in workers] == [2, 2]
            ),
            "the partitions to be shared",
        )
    site.run("replay", payments.file)
    site.scores.wait_for(len(payments.expected))
    assert all(worker.metric("sdgad_events_scored_total") for worker in workers)
    site.assert_equals(payments.expected)


def test_each_bad_record_is_one_dead_letter_with_its_reason(site, payments):
    good = json.loads(payments.records[0])
    bad = {
        "not_json": b"\x89PNG",
        "missing_endpoint": json.dumps(good | {"src": None}).encode(),
        "bad_time": json.dumps(good | {"time": "teatime"}).encode(),
        "future_time": json.dumps(good | {"time": time.time() + 86_400 * 365}).encode(),
        "bad_number": json.dumps(good | {"amount": float("inf")}).encode(),
    }
    site.scatter([*bad.values(), None, *payments.records[:100]], [site.topics.interactions])
    worker = site.worker("--model", payments.model)
    letters = Subscriber(site, site.topics.dead_letters).wait_for(len(bad))
    headers = [dict(letter.headers()) for letter in letters]
    reasons = [found["error"].decode().partition(":")[0] for found in headers]
    assert dict(zip(reasons, (letter.value() for letter in letters), strict=True)) == bad
    assert all(found.keys() == {"error", "topic", "partition", "offset"} for found in headers)

    site.scores.wait_for(100)
    assert worker.metric("sdgad_dead_letters_total") == len(bad)
    assert worker.metric("sdgad_records_skipped_total", reason="tombstone") == 1
    ids = [json.loads(record)["id"] for record in payments.records[:100]]
    site.assert_equals({id_: payments.expected[id_] for id_ in ids})
    assert len(site.committed(site.topics.dead_letters)) == len(bad)
    assert "teatime" not in worker.log


def test_without_a_scorer_the_backlog_stays_in_the_input_topic(site, payments):
    site.run("replay", payments.file)
    sequencer = site.worker("--role", "sequencer", "--model", payments.model, "--batch-size", 50)
    site.worker("--role", "neighborhoods").wait_until_working()
    wait_until(lambda: sequencer.metric("sdgad_batches_ahead") == 128, "the sequencer's lead")
    time.sleep(2)
    newest = site.committed(site.topics.sequencer_positions)[-1]
    assert position_records.decode(newest, SequencerPosition).batch == 128
    site.worker("--role", "scorer", "--model", payments.model)
    site.assert_equals(payments.expected)


def test_a_model_of_fewer_fields_takes_over_the_state_with_no_rebuild(site, payments, tmp_path):
    smaller = tmp_path / "smaller"
    flags = ("--numeric", "amount", "--out", smaller, "--split", "0.2,0.1,0.7")
    site.run("train", payments.file, *flags)
    expected = backtest(payments.file, smaller, tmp_path / "smaller.csv")

    site.scatter(payments.records[:10_000], [site.topics.interactions])
    first = site.worker("--model", payments.model)
    site.scores.wait_for(10_000)
    assert first.terminate() == 0
    site.workers.remove(first)
    site.scatter(payments.records[10_000:], [site.topics.interactions])
    second = site.worker("--model", smaller, "--data-dir", first.data_dir)

    ids = [json.loads(record)["id"] for record in payments.records]
    site.scores.wait_for(len(ids))
    assert second.metric("sdgad_records_restored_total") == 0  # SIGTERM had checkpointed
    site.assert_equals(expected | {id_: payments.expected[id_] for id_ in ids[:10_000]})


def test_a_standby_keeps_a_copy_and_takes_over_in_mid_stream(site, payments):
    site.environment["SDGAD_STANDBYS"] = "1"
    site.worker("--role", "sequencer", "--model", payments.model, *SLOWLY)
    site.worker("--role", "scorer", "--model", payments.model)
    lost, survivor = (site.worker("--role", "neighborhoods") for _ in range(2))
    wait_until(
        lambda: [w.metric("sdgad_partitions_owned") for w in (lost, survivor)] == [2, 2],
        "the partitions to be shared",
    )
    site.send(site.topics.interactions, payments.records[:5000])
    site.scores.wait_for(5000)
    restored = "sdgad_records_restored_total"
    wait_until(
        lambda: (
            lost.metric(restored) + survivor.metric(restored)
            == len(site.committed(site.topics.changelog))
            > 0
        ),
        "each change to be copied, once",
    )
    site.send(site.topics.interactions, payments.records[5000:])
    site.scores.wait_for(8000)
    lost.kill()
    site.workers.remove(lost)
    assert site.scores.count() < len(payments.expected), "the stream has ended"
    site.scores.wait_for(len(payments.expected))
    site.assert_equals(payments.expected)


def test_a_static_member_restarts_without_a_rebalance(site):
    site.worker("--role", "sequencer", "--numeric", "amount")
    flags = ("--role", "neighborhoods", "--session-timeout-s", 120)
    workers = [site.worker(*flags, "--instance-id", f"pod-{n}") for n in range(2)]

    def shared():
        return [w.metric("sdgad_partitions_owned") for w in workers] == [2, 2]

    wait_until(shared, "the partitions to be shared")
    for restarted, other in workers, workers[::-1]:
        assignments = other.log.count('"assigned"')
        assert restarted.terminate() == 0
        restarted.start()
        wait_until(shared, "it to have its partitions back")
        assert other.log.count('"assigned"') == assignments > 0
