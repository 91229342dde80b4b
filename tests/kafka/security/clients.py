"""The settings of a client for each of the secured broker's listeners."""

import subprocess

from sdgad_io.kafka.cluster import Cluster
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.loading import SettingsLoader
from tests.kafka.harness.identity_provider import CLIENT_SECRET
from tests.kafka.harness.secured import PASSWORD
from tests.kafka.harness.site import one_message, wait_until

SEQUENCER = ("--role", "sequencer", "--numeric", "amount")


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
    return Cluster(SettingsLoader({}, variables(settings)).load(KafkaSettings))


def last_words(worker):
    """The one message with which it stops by itself."""
    wait_until(lambda: worker.process.poll() is not None, "the process to stop")
    return one_message(subprocess.CompletedProcess([], worker.process.poll(), "", worker.log))
