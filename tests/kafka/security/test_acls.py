"""The documented ACLs are enough, each is needed, and a missing one is named."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest
from msgspec import structs
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.events.operations import Operation
from sdgad_io.kafka.auth.errors import AuthError
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import TransactionalProducer, deliver
from sdgad_io.kafka.records import Partition, ProducerRecord
from sdgad_io.site import control_records
from sdgad_io.site.definition import find_site
from sdgad_io.topics.creation import create_topics
from sdgad_io.topics.names import Topics
from sdgad_processors.runtime.trimming import Trimmer
from tests.core.rings.graphs import background, clique, names, records
from tests.kafka.harness.acls import Acl, decisions, documented, grant
from tests.kafka.harness.site import SDGAD, Worker, sdgad, wait_until
from tests.kafka.security.clients import (
    SEQUENCER,
    clear,
    connect,
    last_words,
    variables,
)
from tests.processors.driver import payment, payments

POLICY = """
[lists.blocked]
field = "src"
values = []

[[rules]]
name = "blocked payer"
when = "blocked"
then = "decline"
"""


class Principals:
    """A user for each role and command, who has what the docs list and nothing else."""

    def __init__(self, kafka, site):
        self._kafka, self._site = kafka, site
        self.granted = {}  # the user of each, and their ACLs

    def settings(self, who, without=None):
        user, table = next(self._kafka.users), documented()
        role, flag, _ = who.partition(" --")
        inherited = table[role] if flag else set()
        acls = {acl.at(self._site) for acl in table[who] - inherited - {without}}
        if without and without.resource == "topic":  # or it would look absent
            acls.add(without.at(self._site)._replace(operation="Describe"))
        grant(self._kafka, user, acls | {acl.at(self._site) for acl in inherited})
        self.granted[who] = user, acls
        return clear(self._kafka, user, prefix=self._site.prefix)

    def environment(self, who, without=None):
        return self._site.environment | variables(self.settings(who, without))

    def run(self, who, *arguments, check=True):
        return sdgad(*who.split(), *arguments, env=self.environment(who), check=check)

    def start(self, role, *flags, without=None):
        command, flags = (
            (role, flags) if role == "trainer" else ("worker", ("--role", *role.split(), *flags))
        )
        worker = Worker(self._site, role, flags, self.environment(role, without), command)
        self._site.workers.append(worker)
        return worker


def with_inputs(site):
    labels, events = site.add_inputs(1, 1)
    site.environment |= {"SDGAD_LABEL_TOPICS": labels, "SDGAD_INPUT_TOPICS": events}
    site.send(events, [b"junk"])
    site.send(labels, [b"junk"])
    return site


def as_a_rebuild(site):
    old = Cluster(structs.replace(site.cluster.settings, prefix=f"{site.prefix}-old"))
    create_topics(old, 1)
    topics = Topics(old.settings)
    site.environment["SDGAD_INPUT_TOPICS"] = topics.interactions
    site.send(topics.interactions, [b"junk"])
    forget_on_the_old(site)
    return site


def forget_on_the_old(site):
    topic = f"{site.prefix}-old.erasures"
    deliver(site.cluster, topic, [control_records.request(topic, Operation.FORGET, 1)])


def decide_by_policies(site, principals, event):
    """Every `policy` command, `serve`, and a sequencer with a policy of its own."""
    run, file = principals.run, site.folder / "policy.toml"
    file.write_text(POLICY)
    assert "not checked" not in run("policy check", file).stderr
    run("policy push", file)
    run("policy add", "blocked", event["src"])
    run("policy remove", "blocked", event["src"])
    run("policy rollback")
    run("policy pull", "--out", site.folder / "pulled.toml")
    assert "live" in run("policy list").stdout

    serve = site.serve("--kafka-wait-ms", 60_000, **principals.environment("serve"))
    answer = serve.wait_until_working().ask(event)
    assert (answer["decision"], answer["stale"]) == ("decline", False)
    assert serve.post({"id": event["id"], "label": 1}, "labels")[1]["stale"] is False
    site.send(site.topics.interactions, [event | {"id": "streamed"}])
    wait_until(lambda: b"streamed" in b"".join(site.committed(site.topics.decisions)), "the rule")
    assert serve.terminate() == 0

    file.write_text(POLICY.replace("decline", "review"))
    principals.start("sequencer --policy", file)
    wait_until(
        lambda: b"review" in b"".join(filter(None, site.committed(site.topics.policies))),
        "the pinned policy",
    )
    assert site.workers.pop().wait_until_working().terminate() == 0


def test_the_documented_acls_are_enough_and_each_is_used(kafka, new_site):
    site = as_a_rebuild(with_inputs(new_site()))
    folder, topics, principals = site.folder, site.topics, Principals(kafka, site)
    run = principals.run
    sequencer = principals.start("sequencer", "--numeric", "amount")
    principals.start("neighborhoods")

    events = [event | {"label": int(event["amount"] > 100)} for event in payments(600, Random(0))]
    (folder / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    wait_until(lambda: find_site(site.cluster), "the site")
    chargeback = {"id": events[2]["id"], "label": 1, "labeled_at": events[3]["time"]}
    (folder / "chargebacks.jsonl").write_text(json.dumps(chargeback))
    run("replay", folder / "events.jsonl", "--labels", folder / "chargebacks.jsonl")
    site.send(topics.reports, [b"junk"])
    site.send(topics.labels, [{"id": "1", "label": 1}])
    site.send(topics.alerts, [b"{}"])
    site.send(topics.decisions, [b"{}"])
    sequencer.wait_until_working()
    easy = ("--steps", 1, "--min-positives", 10, "--gate-min-positives", 1, "--alert-rate", 0.02)
    easy += ("--label-fields", "id=id")
    said = run("trainer", "--once", "--data-dir", folder / "trainer", *easy, "--max-alert-rate", 1)
    assert "is live" in said.stdout

    run("model pull", "--out", folder / "first")
    first = Bundle.load(folder / "first")
    second = replace(first, manifest=replace(first.manifest, threshold=0.0))
    second.save(folder / "second")
    run("model push", folder / "second")
    run("model promote", second.manifest.version)
    run("model shadow", first.manifest.version)
    principals.start("scorer")
    assert len(run("model list", "--json").stdout.splitlines()) == 2
    site.scores.wait_for(len(events))
    assert "gave the probe" in run("probe").stdout
    run("model rollback")
    follow = [SDGAD, "alerts", "--json"]
    environment = principals.environment("alerts")
    with subprocess.Popen(follow, env=environment, stdout=subprocess.PIPE) as alerts:
        assert alerts.stdout.readline()
        alerts.terminate()
    decide_by_policies(site, principals, events[-1] | {"id": "served"})

    for consumed in Partition(topics.frames, 0), Partition(topics.contexts, 0):
        wait_until(lambda p=consumed: site.cluster.start(p), f"{consumed} to be trimmed")

    # A role reads its own position and changelog only when it starts again.
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(Worker.terminate, site.workers)) == {0}
    environment = principals.environment("dead-letters resubmit")
    for outcome in "Resubmitted 1 ", "Resubmitted nothing":
        assert outcome in sdgad("dead-letters", "resubmit", env=environment).stdout
    assert json.loads(run("dead-letters", "--json").stdout)["not_json"]["resubmitted"] == 3
    ring = background() + clique(names("a", range(100, 110)))
    site.send(topics.interactions, records(ring))
    environment, flags = principals.environment("rings"), ("--once", "--ring-window", "10d")
    flags += ("--rings-topic", topics.rings)
    for _ in range(2):
        sdgad("rings", *flags, "--data-dir", folder / "rings", env=environment)
    assert site.committed(topics.rings)
    run("forget", "a1")
    forget_on_the_old(site)
    site.send(site.environment["SDGAD_INPUT_TOPICS"], [b"junk"])
    site.send(f"{site.prefix}-old.reports", [b"junk"])
    assert json.loads(run("status", "--json").stdout)["roles"]["sequencer"]["lag"] >= 5
    run("label", "served", "--honest")
    assert "blocked payer" in run("explain", "served", "--data-dir", folder / "no archive").stdout
    for worker in site.workers:
        worker.start()
    for worker in site.workers:
        worker.wait_until_working()

    unborn = copy(site)
    unborn.prefix += "-new"
    founder = Principals(kafka, unborn)
    environment = founder.environment("topics create")
    for outcome in "created", "exists":
        assert outcome in sdgad("topics", "create", "--partitions", 1, env=environment).stdout

    granted = principals.granted | founder.granted
    assert granted.keys() == documented().keys()
    faults = {}
    for who, (user, acls) in granted.items():
        allowed, denied = decisions(kafka, user)
        unused = {acl for acl in acls if not any(map(acl.covers, allowed))}
        if unused or denied:
            faults[who] = {"unused": unused, "denied": denied}
    assert faults == {}


def test_a_service_that_lacks_an_acl_stops_and_names_it(kafka, new_site):
    """One case for each kind of client that would otherwise wait."""
    founded, running = with_inputs(new_site()), []
    founded.send(founded.topics.interactions, [payment(1, 1e9)])
    founded.worker(*SEQUENCER)
    for role, *acl in (
        ("sequencer", "Read", "topic", "PREFIX.scorer-positions"),
        ("sequencer", "Write", "topic", "PREFIX.dead-letters"),
        ("neighborhoods", "Write", "topic", "PREFIX.contexts"),
        ("trainer", "Read", "group", "PREFIX.trainer"),
    ):
        site = with_inputs(new_site()) if role == "sequencer" else founded
        service = Principals(kafka, site).start(role, "--numeric", "amount", without=Acl(*acl))
        running.append((service, Acl(*acl).at(site)))
    for service, acl in running:
        assert "Kafka denies {} on the {} {}".format(*acl) in last_words(service)


def test_a_trimmer_that_may_not_delete_says_so_once_and_recovers(kafka, new_site):
    site = new_site()
    frames, denied = Partition(site.topics.frames, 0), Acl("Delete", "topic", "PREFIX.frames")
    site.send(frames.topic, [b"consumed", b"waiting"])
    principals = Principals(kafka, site)
    role = SimpleNamespace(sources=[frames.topic], acknowledged=lambda: {frames: 1})
    trimmer = Trimmer([role], connect(principals.settings("neighborhoods", without=denied)))

    def failing():
        trimmer.trim()
        return REGISTRY.get_sample_value("sdgad_trimming_failing", {"topic": frames.topic})

    with capture_logs() as logs:
        assert [failing() for _ in range(6)] == [0, 0, 0, 1, 1, 1]
    (warning,) = logs
    assert f"Cannot delete consumed records from {frames.topic}" in warning["event"]
    user, acls = principals.granted["neighborhoods"]
    grant(kafka, user, acls | {denied.at(site)})
    wait_until(lambda: not failing(), "the deletion")
    assert site.committed(frames.topic) == [b"waiting"]


def test_status_counts_the_lag_of_an_input_that_it_may_not_read(kafka, new_site):
    site = new_site()
    with_inputs(site)
    site.send(site.topics.interactions, [b"{}", b"{}"])
    denied = Acl("Read", "topic", "PREFIX.interactions")
    environment = Principals(kafka, site).environment("status", without=denied)
    status = json.loads(sdgad("status", "--json", env=environment, check=False).stdout)
    partitions = status["roles"]["sequencer"]["partitions"]
    lags = {each["topic"]: each["lag"] for each in partitions if each["lag"]}
    assert lags[site.topics.interactions] == 2


def test_a_denial_is_no_outage(kafka, new_site):
    site = new_site()
    topic, prefix = site.topics.models, site.prefix
    site.send(topic, [b"{}"])

    def lacking(*acl):
        return connect(Principals(kafka, site).settings("model push", without=Acl(*acl)))

    with pytest.raises(AuthError, match=f"denies Read on the topic {topic}"):
        list(lacking("Read", "topic", "PREFIX.models").read(Partition(topic, 0), 0, 1))
    with pytest.raises(AuthError, match=f"denies Describe on the group {prefix}.reader"):
        list(lacking("Describe", "group", "PREFIX.reader").read(Partition(topic, 0), 0, 2))
    with pytest.raises(AuthError, match=f"denies Write on the transactional id {prefix}.registry"):
        TransactionalProducer(
            lacking("Write", "transactional id", "PREFIX.registry"), f"{prefix}.registry"
        )

    def write_on_after_the_denial(producer):
        producer.send(ProducerRecord(topic, b"{}", b"key", 0))
        producer.flush()
        producer.send(ProducerRecord(topic, b"{}", b"key", 0))

    transactions = TransactionalProducer(
        lacking("Write", "topic", "PREFIX.models"), f"{prefix}.registry"
    )
    denial = pytest.raises(AuthError, match=f"denies Write on the topic {topic}")
    with denial, transactions.open(topic) as producer:
        write_on_after_the_denial(producer)
