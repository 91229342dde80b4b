"""What only a real broker can show of delays, new partitions and a cut changelog."""

import json
import shutil
import threading
import time
from contextlib import contextmanager
from random import Random

from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from sdgad_io.kafka.records import Partition, ProducerRecord
from tests.faults.catalogue import set_config
from tests.kafka.harness.site import wait_until


@contextmanager
def live_traffic(site, topic, delay=lambda: 0):
    """Payments to one shop, in turn on every partition that there is. Yields the ids so far."""
    producer, sent, over = site.cluster.producer(linger_ms=0), [], threading.Event()

    def send():
        while not over.wait(0.01):
            n, count = len(sent), len(producer.list_topics(topic, 60).topics[topic].partitions)
            payment = {"id": n, "src": f"a{n % 50}", "dst": "shop", "time": time.time() - delay()}
            producer.send(ProducerRecord(topic, json.dumps(payment).encode(), None, n % count))
            assert producer.flush(60) == 0  # so that no pause of this process is disorder
            sent.append(str(n))

    (thread := threading.Thread(target=send)).start()
    try:
        yield sent
    finally:
        over.set()
        thread.join()


def late_among(site, sent):
    scores = [json.loads(message.value()) for message in site.scores.wait_for(len(sent))]
    assert sorted(score["id"] for score in scores) == sorted(sent)
    return [int(score["id"]) for score in scores if score["late"]]


def test_the_window_widens_to_the_delays_and_outlasts_a_crash(site, payments):
    (topic,), random = site.add_inputs(3), Random(0)
    worker = site.worker("--model", payments.model).wait_until_working()
    with live_traffic(site, topic, lambda: random.uniform(0.05, 2)) as sent:
        wait_until(lambda: worker.metric("sdgad_reorder_window_seconds") > 2.2, "a wide window")
        settled = len(sent) + 300
        site.scores.wait_for(settled)
        worker.crash_and_restart(lose_disk=False)
        site.scores.wait_for(len(sent) + 300)
    assert [n for n in late_among(site, sent) if n >= settled] == []


def test_adding_partitions_makes_nothing_late(site, payments):
    (topic,) = site.add_inputs(1)
    site.worker("--model", payments.model, "--reorder-window-ms", 20).wait_until_working()
    with live_traffic(site, topic) as sent:
        site.scores.wait_for(50)
        site.cluster.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        site.scores.wait_for(len(sent) + 300)
    assert site.cluster.high_watermark(Partition(topic, 2)) > 50
    assert late_among(site, sent) == []


def test_a_changelog_without_its_start_stops_the_restore(site, payments):
    site.send(site.topics.interactions, payments.records[:1000])
    worker, changelog = site.worker("--model", payments.model), site.topics.changelog
    site.scores.wait_for(1000)
    assert worker.terminate() == 0
    shutil.rmtree(worker.data_dir)
    admin, start = site.cluster.admin, TopicPartition(changelog, 2, 20)

    def deleted():
        return not admin.delete_records([start])[start].exception()

    set_config(admin, changelog, "cleanup.policy", "delete")
    wait_until(deleted, "the deletion")
    set_config(admin, changelog, "cleanup.policy", "compact")
    worker.start()
    assert worker.process.wait(120) == 1
    assert f"{changelog}[2] has lost its start" in worker.log
    assert "Traceback" not in worker.log
