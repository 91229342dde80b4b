"""The trainer and the ring service beside a site: its settings, messy traffic, and `forget`."""

import json
import sys
import time
from types import SimpleNamespace

import pytest

from sdgad_io.kafka.records import Partition
from sdgad_io.site import trainer_heartbeat
from sdgad_io.site.definition import find_site
from sdgad_io.site.trainer_heartbeat import trainer_problem
from sdgad_train.trainer import consumer_group
from tests.core.rings.graphs import DAY, START, background, clique, names, records
from tests.kafka.harness.commands import command, objects
from tests.kafka.harness.site import Worker, wait_until
from tests.kafka.test_archiving import archived

WINDOWS = ("--ring-window", "4d", "--ring-step", "4d", "--ring-min-members", 9)
LARGE, SMALL, LATER = names("x", range(10)), names("y", range(9)), names("z", range(9))

# Each catch-up hangs, or waits for a record that Kafka does not bring.
_HELD_UP = """
import sys, threading
from sdgad_cli.main import main
from sdgad_io.archive.intake import Intake
from sdgad_io.service import liveness

def catch_up(self, ends, *_):
    self.liveness.state, liveness._TIMEOUT, self.liveness.pause = "held up", 2, 0
    if sys.argv[1] == "hangs":
        threading.Event().wait()
    list(self._cluster.read(next(iter(ends)), 0, 1))

Intake.catch_up = catch_up
main(sys.argv[2:])
"""


def payments(rows, name):
    return [record | {"id": f"{name}{n}"} for n, record in enumerate(records(rows))]


def rings_on(site):
    """As compaction will leave them, by their first member's letter."""
    partition = Partition(site.topics.rings, 0)
    read = site.cluster.read(partition, 0, site.cluster.stable_end(partition))
    latest = {record.key: record.value for fetched in read for record in fetched}
    rings = [json.loads(value) for value in latest.values() if value]
    return {ring["members"][-1][0]: ring for ring in rings}


def problem_after(site, hours):
    with pytest.MonkeyPatch.context() as patch:
        later = SimpleNamespace(time=lambda: time.time() + 3600 * hours)
        patch.setattr(trainer_heartbeat, "time", later)
        return (problem := trainer_problem(site.cluster)) and problem.cause


def test_repeats_wrong_clocks_and_forgotten_accounts_leave_no_trace(site, tmp_path):
    """The rings pay on day 2. Their repeats come in the next window, which begins on day 4."""
    clean = payments(background(days=12) + clique(LARGE, day=2) + clique(SMALL, day=2), "p")
    repeats = [p | {"time": p["time"] + 2 * DAY} for p in clean if p["src"][0] != "a"]
    messy = sorted(clean + repeats + clean[::5], key=lambda payment: payment["time"])
    expected = []
    for name, rows in (("clean", clean), ("messy", messy)):
        (file := tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        expected.append(objects(site, "rings", file, "--numeric", "amount", *WINDOWS))
    assert expected[0] == expected[1]
    assert sorted(ring["payments"] for ring in expected[0]) == [36, 45]

    # Neither service is told the mapping or the inputs, and they start before the site does.
    (topic,) = site.add_inputs(2)
    del site.environment["SDGAD_INPUT_TOPICS"]
    trainer = site.trainer("--min-positives", 9999)
    site.workers.append(rings := Worker(site, "rings", WINDOWS, {}, "rings"))
    folders = trainer.data_dir / f"{site.prefix}-archive", rings.data_dir / f"{site.prefix}-rings"
    site.worker("--role", "sequencer", "--numeric", "amount", "--input-topics", topic)
    wait_until(lambda: find_site(site.cluster), "the site")
    site.send(topic, messy[: len(messy) * 2 // 5])
    wait_until(lambda: len(rings_on(site)) == 2, "the first window")
    site.send(topic, messy[len(messy) * 2 // 5 :])
    site.send(site.topics.labels, ({"id": p["id"], "label": 1} for p in repeats))
    swept = "sdgad_rings_window_end_timestamp_seconds"
    wait_until(lambda: rings.metric(swept) == START + 8 * DAY, "the last closed window")
    assert list(rings_on(site).values()) == expected[0]
    wait_until(lambda: f"has {len(clean):,} events; 81 are" in trainer.log, "its report")

    site.send(topic, [p | {"time": p["time"] / 1000} for p in clean[:20]], partition=1)
    refused = "sdgad_trainer_rejected_total"
    wait_until(lambda: trainer.metric(refused, reason="past_time") == 20, "the trainer's count")
    wait_until(lambda: rings.metric("sdgad_rings_records_bad_total") == 20, "the rings' count")

    command(site, "forget", "x0", "y0", "a1")
    wait_until(lambda: list(rings_on(site)) == ["x"], "the small ring to be withdrawn")
    assert "x0" not in json.dumps(rings_on(site))
    assert rings_on(site)["x"]["members"] == LARGE[1:]
    wait_until(lambda: '"event": "erased"' in trainer.log, "the trainer")
    crowd = [(f"b{u}", f"b{v}", at + 12 * DAY) for u, v, at in background(payments=800, days=4)]
    again = payments(crowd + clique(["x0", *LATER], day=13), "again")
    site.send(topic, again + payments([("b", "c", START + 16 * DAY + n) for n in range(10)], "end"))
    wait_until(lambda: "z" in rings_on(site), "a ring of its new history")
    rings.crash_and_restart(lose_disk=True)
    wait_until(lambda: rings.metric("sdgad_rings_events_total"), "it to read again")
    site.send(topic, payments([("b", "c", START + 20 * DAY + n) for n in range(10)], "last"))
    wait_until(lambda: rings.metric(swept) == START + 20 * DAY, "another window")
    assert rings_on(site)["z"]["members"] == ["x0", *LATER]

    assert trainer.get("healthz")[0] == rings.get("healthz")[0] == 200
    assert trainer.metric("sdgad_trainer_progress_due_timestamp_seconds") > time.time()
    assert [problem_after(site, hours) for hours in (0, 1)] == [None, "trainer_stuck"]
    assert trainer.terminate() == rings.terminate() == 0
    assert problem_after(site, hours=99) is None
    command(site, "trainer", "--once", "--reread", "--data-dir", trainer.data_dir)
    assert problem_after(site, hours=99) is None
    for folder in folders:
        accounts = archived(folder, "interactions", "src") + archived(folder, "interactions", "dst")
        assert [accounts.count(name) for name in ("x0", "y0", "a1")] == [9, 0, 0]
    assert len(archived(folders[0], "labels")) == 81 - 9 - 8


def test_a_trainer_that_works_and_never_catches_up_is_behind(site, tmp_path, monkeypatch):
    assert trainer_problem(site.cluster) is None
    monkeypatch.setattr(consumer_group, "_LONGEST_ROUND", -60)
    close = consumer_group.TrainerGroup.close
    monkeypatch.setattr(consumer_group.TrainerGroup, "close", lambda self, _: close(self, False))
    command(site, "trainer", "--once", "--src", "src", "--data-dir", tmp_path)
    assert wait_until(lambda: problem_after(site, hours=0), "its heartbeat") == "trainer_behind"


@pytest.mark.parametrize("service", ["trainer", "rings"])
def test_healthz_fails_for_a_service_that_hangs_and_not_for_one_that_waits(
    site, monkeypatch, service
):
    def start(how):
        monkeypatch.setattr(Worker, "program", (sys.executable, "-c", _HELD_UP, how))
        site.workers.append(worker := Worker(site, how, ("--src", "src"), {}, service))
        wait_until(lambda: "held up" in worker.states.get(service, ""), "its catch-up")
        return worker

    waiting, hanging = start("waits"), start("hangs")
    wait_until(lambda: hanging.get("healthz")[0] == 503, "it to count as stuck")
    assert hanging.states == {service: "stuck held up"}
    wait_until(lambda: waiting.get("healthz")[0] == 200, "the other to show life")
