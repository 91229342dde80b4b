"""The registry, and workers that follow it."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from types import SimpleNamespace

import jsonschema
import pytest
from confluent_kafka import KafkaError, KafkaException

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.bundle.manifest import checksum
from sdgad_core.errors import ModelError
from sdgad_io.kafka.delivery import TransactionalProducer
from sdgad_io.kafka.records import ProducerRecord
from sdgad_io.registry import Registry, edit, editing
from sdgad_schemas.errors import UserError
from tests.checkout import ROOT
from tests.kafka.harness.site import SDGAD, backtest, one_message, sdgad, wait_until

SCHEMA = json.loads((ROOT / "docs/schemas/models.json").read_text())


def variant(bundle, weights=None, **changes):
    weights = weights or bundle.weights
    return Bundle(replace(bundle.manifest, weights_checksum=checksum(weights), **changes), weights)


def add(registry, bundle, keep=10, promote=False):
    def change(draft):
        draft.add(bundle, "push", keep)
        if promote:
            draft.promote(bundle.manifest.version)

    edit(registry, change)
    return bundle.manifest.version


def overwrite(site, key, value):
    producer = site.cluster.producer()
    producer.send(ProducerRecord(site.topics.models, value, key.encode(), 0))
    assert producer.flush(60) == 0


@pytest.fixture
def bundle(payments):
    return Bundle.load(payments.model)


def test_the_commands(site, payments, bundle, tmp_path):
    def statuses():
        return [model["status"] for model in site.models()]

    first, other = bundle.manifest.version, variant(bundle, seed=1)
    other.save(tmp_path / "other")
    assert "no live model" in one_message(site.run("model", "pull", "--out", "x", check=False))
    assert f"{first}, which is live" in site.run("model", "push", payments.model).stdout
    assert "Next: sdgad model promote" in site.run("model", "push", "other").stdout
    assert statuses() == ["live", "stored"]
    site.run("model", "shadow", other.manifest.version[:8])
    assert statuses() == ["live", "shadow"]
    site.run("model", "promote")
    assert statuses() == ["previous", "live"]
    site.run("model", "pull", "--out", "pulled")
    assert Bundle.load(tmp_path / "pulled") == other
    site.run("model", "rollback")
    _, *rows = site.run("model", "list").stdout.splitlines()
    assert [row.split()[:2] for row in rows] == [
        [first, "live"],
        [other.manifest.version, "stored"],
    ]
    for arguments, cause in (
        (["rollback"], "no earlier live model"),
        (["promote", "xyz"], "no versions that start with 'xyz'"),
        (["shadow", first], "is live, so it cannot be the shadow"),
        (["shadow"], "either a VERSION or --off"),
        (["push", "nowhere"], "no such directory"),
        (["list", "--prefix", "unheard-of"], "Run `sdgad topics create`"),
    ):
        assert cause in one_message(site.run("model", *arguments, check=False))
    for value in site.committed(site.topics.models):
        jsonschema.validate(json.loads(value), SCHEMA)


def test_pruning_spares_the_live_shadow_and_previous_versions(site, bundle):
    registry = Registry(site.cluster)
    add(registry, variant(bundle, seed=0))
    previous, live = (add(registry, variant(bundle, seed=n), promote=True) for n in (1, 2))
    shadow = add(registry, variant(bundle, seed=3))
    edit(registry, lambda draft: draft.shadow(shadow))
    *_, newer, newest = (add(registry, variant(bundle, seed=n), keep=2) for n in range(4, 8))
    fresh = Registry(site.cluster)
    assert list(fresh.entries) == [previous, live, shadow, newer, newest]
    assert fresh.live_and_previous == (live, previous)
    assert fresh.bundle(previous) == variant(bundle, seed=1)
    log = site.cluster.read(fresh.partition, 0, site.cluster.stable_end(fresh.partition))
    left = {record.key: record.value for records in log for record in records}
    assert sum(value is not None for value in left.values()) == 2 * 5 + 1


def alert(version, day):
    return {"id": f"e{day}", "time": day * 86_400, "model": version, "score": 0.9}


def days_later(monkeypatch, days):
    """For the changes that this process makes."""
    clock = SimpleNamespace(now=lambda zone: datetime.now(zone) + timedelta(days))
    monkeypatch.setattr(editing, "datetime", clock)


def test_a_model_that_was_live_outlasts_any_number_of_pushes_with_no_trainer(
    site, bundle, monkeypatch, tmp_path
):
    registry, newest = Registry(site.cluster), variant(bundle, seed=99)
    first, rolled_back = (add(registry, variant(bundle, seed=n), promote=True) for n in (0, 1))
    edit(registry, lambda draft: draft.roll_back())
    later = [add(registry, variant(bundle, seed=n), promote=True) for n in range(2, 14)]
    assert list(registry.entries) == [first, rolled_back, *later]
    assert registry.live_and_previous == tuple(later[:1:-1])
    site.run("model", "pull", rolled_back, "--out", "pulled")
    assert Bundle.load(tmp_path / "pulled") == variant(bundle, seed=1)

    days_later(monkeypatch, 364)
    add(registry, newest, keep=1)
    assert first in registry.entries
    days_later(monkeypatch, 366)
    add(registry, newest, keep=1)
    assert list(Registry(site.cluster).entries) == [*later[-2:], newest.manifest.version]


def test_a_model_stays_for_as_long_as_the_archive_holds_its_alert(site, bundle, monkeypatch):
    def stream(day, *alerts):
        site.send(site.topics.interactions, [{"id": f"e{day}", "src": 1, "dst": 2, "time": day}])
        site.send(site.topics.alerts, alerts)
        site.train_once("--time-unit", "d", "--retention", "50d")

    def stored_after(days):
        days_later(monkeypatch, days)
        add(registry, newest, keep=1)
        return set(Registry(site.cluster).entries) - {newest.manifest.version, *in_use}

    registry, newest = Registry(site.cluster), variant(bundle, seed=99)
    pinned = add(registry, variant(bundle, seed=9))  # as by a worker's --model
    named, silent, *in_use = (add(registry, variant(bundle, seed=n), 9, True) for n in range(4))
    stream(1, alert(named, 1))
    stream(40, alert(pinned, 40), alert("never pushed", 40))
    assert stored_after(49) == {pinned, named, silent}
    assert stored_after(5000) == {pinned, named}
    assert registry.manifest(named) == variant(bundle, seed=0).manifest
    stream(60)
    assert stored_after(5000) == {pinned}
    assert [registry.manifest(version) for version in (named, "never pushed")] == [None, None]


def test_a_reader_goes_only_as_far_back_as_it_must(site, bundle, monkeypatch):
    registry, small = Registry(site.cluster), variant(bundle, b"weights")
    oldest, *_ = (add(registry, variant(small, seed=n), promote=True) for n in range(25))
    edit(registry, lambda draft: draft.hold([oldest]))  # its entry is now far from its chunk
    overwrite(site, "pointers", b"junk")
    starts, read = [], site.cluster.read
    monkeypatch.setattr(
        site.cluster, "read", lambda at, start, end: starts.append(start) or read(at, start, end)
    )
    fresh = Registry(site.cluster)
    assert next(fresh.live_bundles()) == variant(small, seed=24)
    assert min(starts) > site.cluster.stable_end(fresh.partition) - 20

    assert fresh.manifest(oldest) == variant(small, seed=0).manifest
    assert (fresh.pointers, fresh.entries) == (registry.pointers, registry.entries)
    starts.clear()
    assert fresh.manifest(oldest)
    assert not starts


def test_a_bundle_of_many_chunks_is_checked_and_a_second_push_mends_it(site, bundle):
    registry, large = Registry(site.cluster), variant(bundle, bytes(range(256)) * 12_000)
    version = add(registry, large)
    assert registry.entries[version].chunks > 5
    assert registry.bundle(version) == large
    for damage in (b"junk", None):
        overwrite(site, f"chunk/{version}/3", damage)
        with pytest.raises(ModelError, match=f"Cannot use model {version}.*damaged"):
            Registry(site.cluster).bundle(version)
        assert Registry(site.cluster).manifest(version) is None
    add(registry, large)
    assert Registry(site.cluster).bundle(version) == large
    with pytest.raises(UserError, match="the limit is 268,435,456"):
        add(registry, variant(bundle, bytes(257 << 20)))


@pytest.mark.parametrize("committed", [True, False])
def test_a_commit_with_an_unknown_outcome_takes_effect_once(site, bundle, monkeypatch, committed):
    really_open, changes = TransactionalProducer.open, []

    @contextmanager
    def fail_once(self, topic):
        monkeypatch.undo()
        failure = KafkaException(KafkaError(KafkaError.UNKNOWN))
        with really_open(self, topic) as producer:
            yield producer
            if not committed:
                raise failure
        raise failure

    def change(draft):
        changes.append(draft.add(bundle, "push", 10))

    monkeypatch.setattr(TransactionalProducer, "open", fail_once)
    edit(registry := Registry(site.cluster), change)
    assert len(changes) == (1 if committed else 2)
    assert registry.bundle(bundle.manifest.version).weights == bundle.weights


def test_editors_at_the_same_time_lose_no_change(site, bundle):
    def push(seed):
        return add(Registry(site.cluster), variant(bundle, seed=seed), promote=True)

    with ThreadPoolExecutor(4) as threads:
        versions = list(threads.map(push, range(4)))
    assert sorted(Registry(site.cluster).live_and_previous) == sorted(versions)


def test_promotion_and_rollback_under_load_lose_and_repeat_nothing(site, payments, tmp_path):
    second = tmp_path / "second"
    sdgad("train", payments.file, "--numeric", "amount", "--steps", 60, "--out", second)
    old, new = (Bundle.load(model).manifest.version for model in (payments.model, second))
    backtests = {old: payments.expected, new: backtest(payments.file, second, tmp_path / "s.csv")}
    worker = site.worker()
    wait_until(lambda: "push a model" in worker.states.get("scorer", ""), "it to wait")
    site.run("model", "push", payments.model)
    site.run("model", "push", second)
    worker.wait_until_working()
    unsent = iter(payments.records)

    def send_until(version, topic):
        """The stream runs on, a little at a time, until that version's scores come."""
        seen = topic.count()

        def step():
            site.send(site.topics.interactions, [next(unsent) for _ in range(20)])
            topic.count()
            return any(version.encode() in message.value() for message in topic.values[seen:])

        wait_until(step, f"model {version}")

    shadow = site.subscribe(site.topics.shadow_scores)
    send_until(old, site.scores)
    for command, version, topic in (
        (["shadow", new], new, shadow),
        (["promote", new], new, site.scores),
        (["rollback"], old, site.scores),
    ):
        command = [SDGAD, "model", *command]
        with subprocess.Popen(command, env=site.environment, stdout=subprocess.DEVNULL) as change:
            send_until(version, topic)
        assert change.returncode == 0
    site.send(site.topics.interactions, unsent)
    site.assert_follows(backtests)
    for score in map(json.loads, site.committed(site.topics.shadow_scores)):
        assert score["model"] == new
        assert score["score"] == pytest.approx(backtests[new][score["id"]][0], abs=1e-5)


def test_a_damaged_or_incompatible_model_is_refused_and_the_old_one_goes_on(
    site, payments, bundle, tmp_path
):
    registry, good = Registry(site.cluster), bundle.manifest.version
    site.run("model", "push", payments.model)
    worker = site.worker().wait_until_working()
    wider = variant(bundle, layout=replace(bundle.manifest.layout, numeric=("fee",)))
    wider.save(tmp_path / "wider")
    refusal = site.run("model", "push", "wider", "--promote", check=False)
    assert "needs the numeric feature 'fee'" in one_message(refusal)

    damaged = add(registry, variant(bundle, seed=9))
    overwrite(site, f"chunk/{damaged}/0", b"junk")
    for version in (add(registry, wider), add(registry, variant(bundle, b"no tensors")), damaged):
        edit(registry, lambda draft, version=version: draft.promote(version))
        line = f'"version": "{version}", "error"'
        wait_until(lambda line=line: line in worker.log, "the refusal")
    overwrite(site, "pointers", b"junk")
    site.send(site.topics.interactions, payments.records[:10_000])
    site.scores.wait_for(10_000)
    assert worker.metric("sdgad_model_refused", model="live") == 1
    assert worker.metric("sdgad_model_info", model="live", version=good) == 1
    worker.crash_and_restart(lose_disk=False)
    site.send(site.topics.interactions, payments.records[10_000:])
    site.assert_follows({good: payments.expected})


def test_a_scorer_that_can_use_no_model_of_the_registry_is_not_ready(site, payments, bundle):
    site.worker("--role", "sequencer", "--model", payments.model)
    scorer, registry = site.worker("--role", "scorer"), Registry(site.cluster)
    wait_until(lambda: "waiting for a model" in scorer.log, "the wait for a first model")
    assert scorer.get("readyz")[0] == 200

    add(registry, variant(bundle, b"no tensors"), promote=True)
    wait_until(lambda: scorer.get("readyz")[0] == 503, "the refusal")
    assert scorer.metric("sdgad_model_refused", model="live") == 1
    add(registry, bundle, promote=True)
    scorer.wait_until_working()
    assert (scorer.get("readyz")[0], scorer.metric("sdgad_model_refused", model="live")) == (200, 0)
