"""The ring service, beside the same windows of a file."""

import json
import signal
import subprocess
import sys

from confluent_kafka import TopicPartition

from sdgad_io.kafka.records import ProducerRecord
from tests.checkout import ROOT
from tests.core.rings.graphs import DAY, START, background, clique, names, records
from tests.kafka.harness.commands import command, objects, transact
from tests.kafka.harness.site import Worker, wait_until

FLAGS = ("--numeric", "amount", "--ring-window", "4d", "--ring-step", "2d")
FIRST, SECOND, THIRD = (names("a", range(start, start + 10)) for start in (100, 200, 300))
EVENTS = records(
    background(payments=3000, days=16)
    + clique(FIRST[:8], day=1)
    + clique(SECOND, day=5)
    + clique(FIRST, day=9)
    + clique(THIRD, day=13)
)

# The first transaction is left open. The second commits, and is not noted on disk.
_DYING = """
import os, sys
from sdgad_cli.main import main
from sdgad_io.archive.store import Archive
from sdgad_io.kafka.producer import SafeProducer

def send(producer, record, plain=SafeProducer.send):
    plain(producer, record)
    Archive.note_sweep = lambda *_, **__: os.kill(os.getpid(), 9)
    if sys.argv[1] == "before":
        os.kill(os.getpid(), 9)

SafeProducer.send = send
main(sys.argv[2:])
"""


def published(site):
    return [json.loads(value) for value in site.committed(site.topics.rings)]


def test_through_kills_and_a_lost_disk_it_gives_the_files_rings_each_change_once(site, tmp_path):
    (file := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, EVENTS)))
    expected = objects(site, "rings", file, *FLAGS)
    assert sorted(ring["members"] for ring in expected) == [FIRST, SECOND, THIRD]

    (topic,), early = site.add_inputs(3), sum(e["time"] < START + 9 * DAY for e in EVENTS)
    site.scatter([b"junk", *(json.dumps(event).encode() for event in EVENTS[:early])], [topic])
    for moment, count in ("before", 0), ("after", 1):
        dying = [sys.executable, "-c", _DYING, moment, "rings", "--once", *FLAGS]
        dying += ["--data-dir", tmp_path / "rings"]
        assert subprocess.run(dying, env=site.environment, cwd=ROOT).returncode == -signal.SIGKILL
        wait_until(lambda count=count: len(published(site)) == count, "the markers")

    service = Worker(site, "rings", FLAGS, {}, "rings")
    site.workers.append(service)
    wait_until(lambda: service.metric("sdgad_rings_published_total") == 1, "the second ring")
    service.kill()
    site.scatter([json.dumps(event).encode() for event in EVENTS[early:]], [topic])
    service.crash_and_restart(lose_disk=True)
    swept = "sdgad_rings_window_end_timestamp_seconds"
    wait_until(lambda: service.metric(swept) >= START + 14 * DAY, "the last closed window")
    assert service.terminate() == 0

    rings = published(site)
    assert [ring["members"] for ring in rings] == [FIRST[:8], SECOND, FIRST, THIRD]
    assert {ring["id"]: ring for ring in rings} == {ring["id"]: ring for ring in expected}
    assert site.committed(site.topics.dead_letters) == []
    group = site.cluster.consumer(group_id=f"{site.prefix}.rings")
    offsets = group.committed([TopicPartition(topic, n) for n in range(3)], 30)
    assert sum(at.offset for at in offsets) == len(EVENTS) + 1
    group.close()


def test_it_passes_what_is_empty_or_too_large_and_refuses_a_newer_ring(site, tmp_path):
    once = ("rings", "--once", "--data-dir", tmp_path)
    assert "needs an input mapping" in command(site, *once, status=1).stderr
    assert objects(site, *once, *FLAGS) == []

    # One event from next year closes no window.
    site.send(site.topics.interactions, [*EVENTS[:300], EVENTS[0] | {"time": START + 400 * DAY}])
    assert objects(site, *once, *FLAGS) == []
    site.send(site.topics.interactions, EVENTS[300:])
    done = command(site, *once, *FLAGS, "--ring-max-events", 600, "--json")
    assert [json.loads(line)["members"] for line in done.stdout.splitlines()] == [FIRST[:8]]
    assert "more than 600 events" in done.stderr

    newer = published(site)[0] | {"schema_version": 2}
    transact(site, [ProducerRecord(site.topics.rings, json.dumps(newer).encode(), b"ring", 0)])
    assert "has format 2; this version reads 1" in command(site, *once, *FLAGS, status=1).stderr
