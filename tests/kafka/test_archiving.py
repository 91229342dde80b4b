"""The trainer's archive holds each record once, whatever happens to the process or the topics."""

import json
import random
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq
from confluent_kafka import TopicPartition

from sdgad_io.site.definition import find_site
from sdgad_io.topics.creation import create_topics
from tests.checkout import ROOT
from tests.kafka.harness.site import one_message, wait_until


def archived(folder, table, column="id"):
    """By reading the folder as a user would, with no regard for the index."""
    files = Path(folder, table).glob("*.parquet")
    return sorted(value for file in files for value in pq.read_table(file)[column].to_pylist())


def event(n):
    return {"id": f"e{n}", "src": "ann", "dst": "shop", "time": 1000 + n}


def test_a_kill_at_each_step_loses_and_doubles_nothing(site, broker, tmp_path):
    def archive(fatal):
        command = [
            "-m",
            "tests.kafka.harness.dying_intake",
            broker,
            site.prefix,
            tmp_path,
            str(fatal),
        ]
        return subprocess.run([sys.executable, *command], cwd=ROOT).returncode

    for n in count():
        site.send(site.topics.interactions, [event(n), b"junk"], partition=n % 4)
        site.send(site.topics.labels, [{"id": f"e{n}", "label": 1}, f"bad {n}".encode()], n % 2)
        if (status := archive(fatal=n)) == 0:
            break
        assert status == -signal.SIGKILL
        assert archive(fatal=-1) == 0
    assert n >= 14
    ids = sorted(f"e{k}" for k in range(n + 1))
    assert archived(tmp_path, "interactions") == archived(tmp_path, "labels") == ids
    dead = sorted(f"bad {k}".encode() for k in range(n + 1))
    assert sorted(site.committed(site.topics.dead_letters)) == dead


def test_the_service_survives_kills_and_agrees_with_the_sequencer_on_what_is_an_event(
    site, payments
):
    bad = [b"{", None, {"src": "a"}, event(0) | {"time": 4e9}, event(1) | {"amount": "x"}]
    site.scatter(
        [json.dumps(r).encode() if isinstance(r, dict) else r for r in bad], site.add_inputs(2)
    )
    worker = site.worker("--model", payments.model)
    trainer, chance = site.trainer("--min-positives", 9999), random.Random(0)
    folder = trainer.data_dir / f"{site.prefix}-archive"
    for start in range(0, 20_000, 5000):
        wait_until(lambda: "positive labels" in trainer.states.get("trainer", ""), "it to wait")
        site.send(site.topics.interactions, payments.records[start : start + 5000])
        time.sleep(chance.uniform(0, 0.4))
        trainer.crash_and_restart(lose_disk=False)
    rows = "sdgad_trainer_archive_rows"
    wait_until(lambda: trainer.metric(rows, table="interactions") >= 20_000, "the archive")
    assert "Another trainer is using" in one_message(site.train_once(check=False))
    assert trainer.terminate() == 0

    assert archived(folder, "interactions") == sorted(payments.expected)
    site.assert_equals(payments.expected)
    assert len(site.committed(site.topics.dead_letters)) == 4
    assert worker.process.returncode == 0
    group = site.cluster.consumer(group_id=f"{site.prefix}.trainer")
    assert group.committed([TopicPartition(site.topics.interactions, 0)], 30)[0].offset == 20_000
    group.close()


def test_the_archive_outlives_the_topics(site, tmp_path):
    topic, folder = site.topics.interactions, tmp_path / "trainer" / f"{site.prefix}-archive"
    site.send(topic, map(event, range(3)))
    assert "Waiting for the fields" in site.train_once().stdout
    assert "Archived 3 new events" in site.train_once("--src", "src").stdout

    site.send(topic, map(event, range(3, 6)))
    for outcome in site.cluster.admin.delete_records([TopicPartition(topic, 0, 5)]).values():
        outcome.result()
    assert '"offsets": 2, "event": "Kafka removed records' in site.train_once().stderr

    site.cluster.admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in site.cluster.partition_counts(), "the deletion")
    create_topics(site.cluster, None)
    site.send(topic, [event(6)])
    site.send(site.topics.labels, [{"txn": "e6", "label": 1}])
    assert "--label-fields" in site.train_once().stderr
    assert archived(folder, "labels") == []
    site.train_once("--label-fields", "id=txn", "--reread")
    assert archived(folder, "interactions") == ["e0", "e1", "e2", "e5", "e6"]
    assert archived(folder, "labels") == ["e6"]
    assert len(site.committed(site.topics.dead_letters)) == 1


def test_a_trainer_that_started_first_takes_the_mapping_and_inputs_of_the_site(site, payments):
    site.run("model", "push", payments.model)
    trainer = site.trainer()
    wait_until(lambda: "no events yet" in trainer.states.get("trainer", ""), "it to wait")
    (topic,) = site.add_inputs(1)
    site.worker("--role", "sequencer", "--src", "payer")
    wait_until(lambda: find_site(site.cluster), "the site")
    site.send(topic, [{"payer": "ann", "dst": "shop", "time": 1}])
    wait_until(lambda: trainer.metric("sdgad_trainer_archived_total") == 1, "the event")


def test_a_chargeback_feed_and_declined_payments_need_saying_once(site, tmp_path):
    def chargebacks(*numbers):
        site.send(feed, [{"txn": f"e{n}", "reason": "10.4"} for n in numbers])

    (feed,), folder = site.add_inputs(1), tmp_path / "trainer" / f"{site.prefix}-archive"
    del site.environment["SDGAD_INPUT_TOPICS"]
    site.send(site.topics.interactions, map(event, range(3)))
    chargebacks(0)
    site.send(feed, [{"txn": "e1", "label": None}])
    site.train_once("--src", "src", "--label-topics", feed, "--label-fields", "id=txn")
    assert len(site.committed(site.topics.dead_letters)) == 1
    assert "--labels-are-fraud" in site.run("dead-letters", "list", "--json").stdout

    site.train_once("--labels-are-fraud", "--declined", "stopped")
    site.run("dead-letters", "resubmit")
    chargebacks(2)
    site.send(site.topics.interactions, [event(n) | {"stopped": n == 3} for n in (3, 4)])
    assert "5 events; 4 are labelled or mature" in site.train_once("--maturity", "0").stdout
    assert archived(folder, "labels") == ["e0", "e2"]
    assert len(site.committed(site.topics.dead_letters)) == 1

    site.train_once("--no-labels-are-fraud")
    chargebacks(4)
    assert "1 labels were malformed" in site.train_once().stdout
