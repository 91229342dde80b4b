"""Every way to connect, every wrong way, and the documented ACLs. One file, for one broker."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest
from msgspec import structs
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from sdgad_core.bundle.bundle import Bundle
from sdgad_io.kafka.auth.listeners import check_listeners
from sdgad_io.kafka.auth.refusals import Refused
from sdgad_io.kafka.cluster import Cluster, Unreachable
from sdgad_io.kafka.delivery import deliver
from sdgad_io.kafka.records import Outgoing, Partition
from sdgad_io.kafka.transactions import Transactions
from sdgad_io.site import control_records
from sdgad_io.site.definition import find_site
from sdgad_io.topics.catalog import Topics, create_topics
from sdgad_io.values.rows import Operation
from sdgad_processors.runtime.trimming import Trimmer
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.sources import Sources
from tests.core.rings.graphs import background, clique, names, records
from tests.kafka.harness.acls import Acl, decisions, documented, grant
from tests.kafka.harness.certificates import KEY_PASSWORD
from tests.kafka.harness.identity_provider import CLIENT_SECRET
from tests.kafka.harness.java import require_java
from tests.kafka.harness.secured import PASSWORD, secured_kafka, set_scram_password
from tests.kafka.harness.site import SDGAD, Site, Worker, free_port, one_message, sdgad, wait_until
from tests.processors.driver import payment, payments

SEQUENCER = ("--role", "sequencer", "--numeric", "amount")
FOR_EVER = {"connect_timeout_s": 3600}  # so that a failure cannot come from waiting


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    require_java()
    with secured_kafka(tmp_path_factory.mktemp("security")) as kafka:
        yield kafka


@pytest.fixture
def new_site(kafka, tmp_path):
    """The test itself uses the plaintext listener, where it may do anything."""

    def make():
        site = sites.enter_context(Site(kafka.addresses["PLAINTEXT"], tmp_path, partitions=1))
        site.folder = tmp_path / site.prefix
        site.folder.mkdir()
        return site

    with ExitStack() as sites:
        yield make


def tls(kafka, listener="TLS", **more):
    found = {"brokers": kafka.addresses[listener], "security_protocol": "ssl"}
    return found | {"ssl_ca_location": kafka.certificates / "ca.crt"} | more


def mutual(kafka, certificate="client.crt", key="client.key", **more):
    files = {"ssl_certificate_location": certificate, "ssl_key_location": key}
    return tls(kafka, "MUTUAL", **{k: kafka.certificates / v for k, v in files.items()}) | more


def login(kafka, mechanism, user="root", **more):
    sasl = {"sasl_mechanism": mechanism, "sasl_username": user, "sasl_password": PASSWORD}
    return tls(kafka, "SASL", security_protocol="SASL_SSL", **sasl) | more


def clear(kafka, user="root", **more):
    plain = {"security_protocol": "sasl_plaintext", "ssl_ca_location": ""}
    return login(kafka, "plain", user, brokers=kafka.addresses["CLEAR"], **plain) | more


def oauth(kafka, client_id="root", **changes):
    client = {"client_id": client_id, "client_secret": CLIENT_SECRET, "scope": "kafka other"}
    client = client | {"token_endpoint_url": kafka.provider.url} | changes
    settings = tls(kafka, "SASL", security_protocol="sasl_ssl", sasl_mechanism="oauthbearer")
    return settings | {f"sasl_oauthbearer_{key}": value for key, value in client.items()}


def variables(settings):
    return {f"SDGAD_{key.upper()}": str(value) for key, value in settings.items()}


def connect(settings):
    return Cluster(Sources({}, variables(settings)).load(KafkaSettings))


def in_files(settings, folder):
    settings = dict(settings)
    for key in [key for key in settings if key.endswith(("password", "secret"))]:
        (folder / key).write_text(settings.pop(key) + "\n", encoding="utf-8")
        settings[f"{key}_file"] = folder / key
    return settings


def last_words(worker):
    """The one message with which it stops by itself."""
    wait_until(lambda: worker.process.poll() is not None, "the process to stop")
    return one_message(subprocess.CompletedProcess([], worker.process.poll(), "", worker.log))


def test_workers_connect_in_every_way_and_outlast_sessions_and_tokens(kafka, new_site):
    set_scram_password(kafka.admin, "changing", PASSWORD)
    ways = {
        "TLS": tls(kafka),
        "mutual": mutual(kafka, key="encrypted.key", ssl_key_password=KEY_PASSWORD),
        "PLAIN": login(kafka, "PLAIN"),
        "SCRAM-256": login(kafka, "scram-sha-256"),
        "SCRAM-512": login(kafka, "SCRAM-SHA-512", "changing"),
        "OAuth": oauth(kafka, "patient"),
    }
    sites, workers = {way: new_site() for way in ways}, {}
    for way, site in sites.items():
        settings = in_files(ways[way], site.folder) | {"session_timeout_s": 30}
        workers[way] = site.worker(*SEQUENCER, "--log-level", "debug", **variables(settings))

    def each_sequences(count):
        """aiokafka fetches the event, and confluent-kafka commits it."""
        for site in sites.values():
            site.send(site.topics.interactions, [payment(count, 1e9 + count)])
        for way, worker in workers.items():
            wait_until(lambda w=worker: w.metric("sdgad_events_sequenced_total") == count, way)

    each_sequences(1)
    expired_at = time.time() + kafka.provider.lifetime + 1
    for way in ("PLAIN", "SCRAM-256", "SCRAM-512", "OAuth"):
        wait_until(lambda w=workers[way]: "coordinator dead" in w.log, "a session to end")
    each_sequences(2)

    # An outage is waited out, and a refusal is not.
    kafka.provider.canned["patient"] = 503, {}
    set_scram_password(kafka.admin, "changing", "another")
    refused = workers.pop("SCRAM-512")
    wait_until(lambda: time.time() > expired_at, "the first tokens to expire")
    wait_until(lambda: "is unavailable (HTTP 503)" in workers["OAuth"].log, "the token's outage")
    del kafka.provider.canned["patient"]
    each_sequences(3)
    assert "refused the SCRAM-SHA-512 login of changing" in last_words(refused)

    with ThreadPoolExecutor() as pool:
        assert set(pool.map(Worker.terminate, workers.values())) == {0}
    for worker in (refused, *workers.values()):
        assert "s3cret" not in worker.log
        assert "Traceback" not in worker.log
        assert not any(token in worker.log for token in kafka.provider.tokens_of("patient"))


def test_a_wrong_setting_is_named_without_waiting(kafka):
    wrong, ca, at = "wrong-s3cret", kafka.certificates, kafka.addresses
    plain_ssl = {"brokers": at["PLAINTEXT"]}
    cases = [
        (login(kafka, "PLAIN", sasl_password=wrong), "PLAIN login of root.*--sasl-password"),
        (login(kafka, "SCRAM-SHA-256", sasl_password=wrong), "256 login of root.*--sasl-password"),
        (oauth(kafka, client_secret=wrong), "invalid_client.*--sasl-oauthbearer-client-secret"),
        (oauth(kafka, scope="other"), "refused the token of root.*--sasl-oauthbearer-scope"),
        (tls(kafka, ssl_ca_location=ca / "stranger.crt"), "not trusted.*--ssl-ca-location"),
        (tls(kafka, ssl_ca_location=""), "not trusted.*--ssl-ca-location"),
        (tls(kafka, "MISNAMED"), "for another name.*--brokers"),
        (tls(kafka, "MUTUAL"), "expects a client certificate.*--ssl-certificate-location"),
        (mutual(kafka, "stranger.crt", "stranger.key"), "does not accept.*stranger.crt"),
        ({"brokers": at["TLS"]}, "expects TLS, and --security-protocol is PLAINTEXT"),
        ({"brokers": at["CLEAR"]}, r"--security-protocol SASL_PLAINTEXT \(with PLAIN\), not PL"),
        ({"brokers": f"SSL://{at['TLS']}"}, "--security-protocol is PLAINTEXT. Set that to SSL"),
        (tls(kafka, **plain_ssl), "expects --security-protocol PLAINTEXT, not SSL"),
        (tls(kafka, "SASL"), "expects --security-protocol SASL_SSL .*, not SSL"),
        (login(kafka, "PLAIN", brokers=at["TLS"]), "--security-protocol SSL, not SASL_SSL"),
        (clear(kafka, sasl_mechanism="scram-sha-512"), "PLAIN, not --sasl-mechanism SCRAM-SHA-512"),
    ]
    environment = os.environ | variables(FOR_EVER | cases[0][0])
    with ThreadPoolExecutor(4) as pool:
        attempts = [(pool.submit(connect, FOR_EVER | case), cause) for case, cause in cases]
        done = sdgad("worker", "--log-level", "debug", env=environment, check=False)
    assert "Check --sasl-username and --sasl-password" in one_message(done)
    assert "s3cret" not in done.stderr
    for attempt, cause in attempts:
        with pytest.raises(Refused, match=cause) as refusal:
            attempt.result()
        assert "s3cret" not in str(refusal.value)


def test_one_bad_broker_among_good_ones_is_no_refusal(kafka):
    brokers = f"127.0.0.1:{free_port()},{kafka.addresses['MISNAMED']},{kafka.addresses['TLS']}"
    settings = connect(tls(kafka, brokers=brokers, **FOR_EVER)).settings
    check_listeners(settings, deadline=float("inf"))


def test_silence_is_an_outage(kafka):
    nowhere, soon = f"127.0.0.1:{free_port()}", {"connect_timeout_s": 0.3}
    with pytest.raises(Unreachable, match="Cannot reach Kafka"):
        connect(login(kafka, "PLAIN", brokers=nowhere) | soon)
    with pytest.raises(Unreachable, match=r"token endpoint .* does not answer"):
        connect(oauth(kafka, token_endpoint_url=f"https://{nowhere}/token") | soon)


def test_under_oauth_reading_again_takes_no_new_client(kafka, new_site, monkeypatch):
    site, cluster = new_site(), connect(oauth(kafka))
    made, make = [], cluster.consumer
    monkeypatch.setattr(cluster, "consumer", lambda **more: made.append(more) or make(**more))
    first, second = (Partition(topic, 0) for topic in (site.topics.labels, site.topics.alerts))
    site.send(first.topic, [b"a", b"b", b"c"])
    site.send(second.topic, [b"x"])

    def values(partition, start, end):
        return [r.value for some in cluster.read(partition, start, end) for r in some]

    with closing(cluster.read(first, 0, 3)) as given_up:
        next(given_up)
    assert values(second, 0, 1) == [b"x"]
    assert values(first, 1, 3) == values(first, 1, 3) == [b"b", b"c"]
    assert len(made) == 1


class Principals:
    """A user for each role and command, who has what the docs list and nothing else."""

    def __init__(self, kafka, site):
        self._kafka, self._site = kafka, site
        self.granted = {}  # the user of each, and their ACLs

    def settings(self, who, without=None):
        user = next(self._kafka.users)
        acls = {acl.at(self._site) for acl in documented()[who] - {without}}
        if without and without.resource == "topic":  # or it would look absent
            acls.add(without.at(self._site)._replace(operation="Describe"))
        grant(self._kafka, user, acls)
        self.granted[who] = user, acls
        return clear(self._kafka, user, prefix=self._site.prefix)

    def environment(self, who, without=None):
        return self._site.environment | variables(self.settings(who, without))

    def run(self, who, *arguments, check=True):
        return sdgad(*who.split(), *arguments, env=self.environment(who), check=check)

    def start(self, role, *flags, without=None):
        command, flags = (
            (role, flags) if role == "trainer" else ("worker", ("--role", role, *flags))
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
    topics = Topics.of(old.settings)
    site.environment["SDGAD_INPUT_TOPICS"] = topics.interactions
    site.send(topics.interactions, [b"junk"])
    forget_on_the_old(site)
    return site


def forget_on_the_old(site):
    topic = f"{site.prefix}-old.erasures"
    deliver(site.cluster, topic, [control_records.request(topic, Operation.FORGET, 1)])


def test_the_documented_acls_are_enough_and_each_is_used(kafka, new_site):
    site = as_a_rebuild(with_inputs(new_site()))
    folder, topics, principals = site.folder, site.topics, Principals(kafka, site)
    run = principals.run
    sequencer = principals.start("sequencer", "--numeric", "amount")
    principals.start("neighborhoods")

    events = [event | {"label": int(event["amount"] > 100)} for event in payments(600, Random(0))]
    (folder / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    wait_until(lambda: find_site(site.cluster), "the site")
    run("replay", folder / "events.jsonl")
    site.send(topics.labels, [{"id": "1", "label": 1}])
    site.send(topics.alerts, [b"{}"])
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

    for consumed in Partition(topics.frames, 0), Partition(topics.contexts, 0):
        wait_until(lambda p=consumed: site.cluster.start(p), f"{consumed} to be trimmed")

    # A role reads its own position and changelog only when it starts again.
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(Worker.terminate, site.workers)) == {0}
    environment = principals.environment("dead-letters resubmit")
    for outcome in "Resubmitted 1 ", "Resubmitted nothing":
        assert outcome in sdgad("dead-letters", "resubmit", env=environment).stdout
    assert json.loads(run("dead-letters", "--json").stdout)["not_json"]["resubmitted"] == 2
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
    assert json.loads(run("status", "--json").stdout)["roles"]["sequencer"]["lag"] >= 3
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


def test_a_denial_is_no_outage(kafka, new_site):
    site = new_site()
    topic, prefix = site.topics.models, site.prefix
    site.send(topic, [b"{}"])

    def lacking(*acl):
        return connect(Principals(kafka, site).settings("model push", without=Acl(*acl)))

    with pytest.raises(Refused, match=f"denies Read on the topic {topic}"):
        list(lacking("Read", "topic", "PREFIX.models").read(Partition(topic, 0), 0, 1))
    with pytest.raises(Refused, match=f"denies Describe on the group {prefix}.reader"):
        list(lacking("Describe", "group", "PREFIX.reader").read(Partition(topic, 0), 0, 2))
    with pytest.raises(Refused, match=f"denies Write on the transactional id {prefix}.registry"):
        Transactions(lacking("Write", "transactional id", "PREFIX.registry"), f"{prefix}.registry")

    def write_on_after_the_denial(producer):
        producer.send(Outgoing(topic, b"{}", b"key", 0))
        producer.flush()
        producer.send(Outgoing(topic, b"{}", b"key", 0))

    transactions = Transactions(lacking("Write", "topic", "PREFIX.models"), f"{prefix}.registry")
    denial = pytest.raises(Refused, match=f"denies Write on the topic {topic}")
    with denial, transactions.open(topic) as producer:
        write_on_after_the_denial(producer)
