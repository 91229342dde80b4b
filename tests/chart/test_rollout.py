"""The rendered workloads, as local processes on Apache Kafka."""

import json
import re
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sdgad_train.synthetic import FaultRates
from tests.chart.helm import EVERYTHING, SERVE, pods_of, render, run
from tests.chart.kubelet import Pod
from tests.checkout import ROOT
from tests.faults.known import known_file
from tests.kafka.harness.secured import PASSWORD, secured_kafka
from tests.kafka.harness.site import Site, sdgad, wait_until

WORKLOADS = {"Deployment", "StatefulSet"}
TOKEN = "t0ken-of-the-callers"
POLICY = """
[[rules]]
name = "vast"
when = "amount > 1e9"
then = "approve"
"""
RENAMED = {"src": "payer", "dst": "payee", "time": "created_at"}  # as the examples have them


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with secured_kafka(tmp_path_factory.mktemp("kafka")) as kafka:
        yield kafka


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    folder = tmp_path_factory.mktemp("known")
    history, model = folder / "history.csv", folder / "model"
    sdgad("simulate", "--out", history, "--events", 4000, "--seed", 1)
    features = ("--numeric", "amount", "--categorical", "category")
    sdgad("train", history, *features, "--steps", 50, "--alert-rate", 0.02, "--out", model)
    known = known_file(folder, model, events=4000, accounts=200, rates=FaultRates())
    records = map(json.loads, known.records)
    return known._replace(records=[{RENAMED.get(k, k): v for k, v in r.items()} for r in records])


class Release:
    """The test itself uses the plaintext listener, where it may do anything."""

    def __init__(self, site, example, values, secrets):
        self.site, self._example, self._secrets = site, example, secrets
        self.events, self.labels = site.add_inputs(1, 1)
        del site.environment["SDGAD_INPUT_TOPICS"]  # the site remembers which is which
        ours = {"prefix": site.prefix, "input_topics": [self.events], "label_topics": [self.labels]}
        ours |= {"emit_scores": True, "archive_interval_s": 0.5, "maturity": "1d"}
        self._values = EVERYTHING | values | {"settings": values["settings"] | ours}
        self.objects, self.pods = render(example, self._values), []

    def install(self):
        assert "created" in self._pod("topics", "topics").complete()
        self.add({})

    def add(self, values):
        """Starts the components that it lacks."""
        self._values |= values
        self.objects, running = render(self._example, self._values), dict(self.pods)
        for (kind, component), found in self.objects.items():
            if kind in WORKLOADS and component not in running:
                for n in range(found["spec"]["replicas"]):
                    self.pods.append((component, self._pod(f"{component}-{n}", component).start()))
        for _, pod in self.pods:
            pod.wait_until_ready()

    def upgrade(self, settings):
        """One pod at a time. Yields while each is away."""
        self._values["settings"] |= settings
        self.objects = render(self._example, self._values)
        assert "created" not in self._pod("topics-again", "topics").complete()
        for component, pod in self.pods:
            assert pod.stop() == 0, pod.log
            yield
            pod.load(pods_of(self.objects)[component])
            pod.start().wait_until_ready()

    def test(self):
        return self._pod("test", "test").complete()

    def samples(self):
        pages = [pod.get("/metrics") for _, pod in self.pods]
        families = [family for page in pages for family in text_string_to_metric_families(page)]
        return [sample for family in families for sample in family.samples]

    def total(self, name, **labels):
        found = [s for s in self.samples() if s.name == name and labels.items() <= s.labels.items()]
        return sum(sample.value for sample in found)

    def _pod(self, name, component):
        pod = Pod(name, pods_of(self.objects)[component], self.site.folder, self._secrets)
        self.site.cleanup.callback(pod.kill)
        return pod


def test_a_site_under_mutual_tls_alerts_and_upgrades_without_a_loss(kafka, known, tmp_path):
    files = {"ca.crt": "ca.crt", "user.crt": "client.crt", "user.key": "client.key"}
    secret = {key: (kafka.certificates / name).read_text() for key, name in files.items()}
    secrets = dict.fromkeys(["bank-cluster-ca-cert", "sdgad", "sdgad-admin"], secret)
    values = {"settings": {"brokers": [kafka.addresses["MUTUAL"]]}}
    with Site(kafka.addresses["PLAINTEXT"], tmp_path, partitions=None) as site:
        release = Release(site, "strimzi-mtls", values, secrets)
        release.install()  # which needs scorers without a model, and a standby, to be ready
        states = [state for _, pod in release.pods for state in pod.get("/readyz").split('"')]
        assert "standby" in states
        assert any(state.startswith("waiting for a model") for state in states)

        site.run("model", "push", known.model)
        chunks = (known.records[start : start + 500] for start in range(0, 4000, 500))
        site.send(release.events, next(chunks))
        assert "gave the probe" in release.test()
        for _ in release.upgrade({"batch_size": 50}):
            site.send(release.events, next(chunks))
        assert next(chunks, None) is None
        assert "gave the probe" in release.test()
        site.assert_equals(known.expected)

        def archived():
            return release.total("sdgad_trainer_archive_rows", table="interactions")

        wait_until(lambda: archived() >= len(known.records), "the archive")
        wait_until(lambda: release.total("sdgad_lag_offsets") == 0, "the lag to go")
        assert archived() == len(known.records)  # and no probe


def test_a_small_site_exports_what_rules_and_panels_name_and_feeds_a_subscriber(
    kafka, known, tmp_path
):
    secrets = {
        "kafka": {"user": "root", "password": PASSWORD},
        "serve-token": {"token": f"{TOKEN}\n"},
    }
    login = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "PLAIN"}
    values = {
        "settings": {"brokers": [kafka.addresses["CLEAR"]], "min_positives": 10**6} | login,
        "secrets": {
            "sasl_username": {"name": "kafka", "key": "user"},
            "sasl_password": {"name": "kafka", "key": "password"},
        },
    }
    with Site(kafka.addresses["PLAINTEXT"], tmp_path, partitions=None) as site:
        release = Release(site, "small", values, secrets)
        release.install()
        site.send(release.events, [*known.records, b"junk"])
        site.run("model", "push", known.model)
        assert "gave the probe" in release.test()
        serve_a_payment(release, known.records[-1] | {"id": "served", "amount": 2e9})

        watching = [
            release.objects["PrometheusRule", ""],
            release.objects["ConfigMap", "dashboard"],
        ]
        named = set(re.findall(r"\b(?:sdgad|process)_[a-z_]+", json.dumps(watching)))
        assert len(named) > 25
        wait_until(lambda: named <= {sample.name for sample in release.samples()}, "the metrics")
        wait_until(lambda: release.total("sdgad_events_served_total") == 1, "the served payment")
        assert release.total("sdgad_latency_seconds_count") == len(known.records) + 1
        assert release.total("sdgad_dead_letters_total", reason="not_json") == 1
        assert release.total("sdgad_state_bytes") > 0
        for _, pod in release.pods:
            run("promtool", "check", "metrics", stdin=pod.get("/metrics"))

        flagged = {id_ for id_, (_, flagged) in known.expected.items() if flagged}
        assert len(flagged) > 20
        assert subscribe_as_documented(site, len(flagged)) == flagged


def serve_a_payment(release, payment):
    (release.site.folder / "policy.toml").write_text(POLICY)
    release.site.run("policy", "push", "policy.toml")
    release.add({"serve": SERVE["serve"] | {"replicas": 1}})
    pod, (port,) = dict(release.pods)["serve"], release.objects["Service", "serve"]["spec"]["ports"]
    request = "/v1/decisions", port["targetPort"], payment
    assert pod.post(*request)[0] == 401
    status, answer = pod.post(*request, Authorization=f"Bearer {TOKEN}")
    assert (status, answer["rules"]) == (200, ["vast"])
    assert TOKEN not in pod.log
    assert list((pod.root / "var/lib/sdgad/serve").glob("*-spool"))
    # Rules read these of every pod, and would take a 0 for a fault.
    assert not re.search("^sdgad_(kafka_up|trainer_)", pod.get("/metrics"), re.M)
    others = (other for _, other in release.pods if other is not pod)
    assert not any("sdgad_serve_" in other.get("/metrics") for other in others)


def subscribe_as_documented(site, count):
    (code,) = re.findall("```python\n(.*?)```", (ROOT / "docs/guides/deploy.md").read_text(), re.S)
    code = code.replace("kafka:9092", site.environment["SDGAD_BROKERS"])
    command = [sys.executable, "-u", "-c", code.replace("sdgad.alerts", site.topics.alerts)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            return {subscriber.stdout.readline().split()[0] for _ in range(count)}
        finally:
            subscriber.kill()
