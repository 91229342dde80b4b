"""Certificate files and tokens, without a broker."""

import socket

import pytest

from sdgad_io.kafka.auth.credentials import librdkafka_options
from sdgad_io.kafka.auth.errors import AuthError
from sdgad_io.kafka.auth.oauth import TokenUnavailable, fetch_token
from sdgad_io.kafka.cluster import Cluster
from sdgad_schemas.errors import UserError
from tests.kafka.harness.certificates import make_certificates
from tests.kafka.harness.identity_provider import identity_provider
from tests.kafka.harness.site import wait_until
from tests.schemas.logins import OAUTH, URL, load


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def provider(certificates):
    with identity_provider(certificates) as provider:
        yield provider


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ca_location": "none"}, r"Cannot read none \(--ssl-ca-location\): No such file"),
        ({"ca_location": "ca.key"}, r"\(--ssl-ca-location\) holds no certificate"),
        ({"certificate_location": "ca.key"}, r"certificate-location\) holds no certificate"),
        ({"key_location": "."}, r"\(--ssl-key-location\): Is a directory"),
        ({"key_location": "client.crt"}, "holds no private key"),
        ({"key_location": "stranger.key"}, "is not the key of client.crt"),
        ({"key_location": "encrypted.key"}, "is encrypted, and needs --ssl-key-password"),
        ({"key_location": "encrypted.key", "key_password": "no"}, "password does not decrypt"),
    ],
)
def test_a_bad_certificate_file_is_named(certificates, monkeypatch, changes, message):
    monkeypatch.chdir(certificates)
    files = {"certificate_location": "client.crt", "key_location": "client.key"} | changes
    settings = load({"security_protocol": "ssl"} | {f"ssl_{k}": v for k, v in files.items()})
    with pytest.raises(UserError, match=message):
        librdkafka_options(settings)


@pytest.mark.parametrize(
    ("answer", "ca", "kind", "message"),
    [
        ((429, {}), "ca", TokenUnavailable, "unavailable"),
        ((400, {"error": "invalid_scope"}), "ca", AuthError, "Check --sasl-oauthbearer-scope"),
        ((302, {}), "ca", AuthError, r"without a token \(HTTP 302\)"),
        ((200, "a login page"), "ca", AuthError, "without a token"),
        ((200, {"access_token": "opaque"}), "ca", AuthError, "not a JWT"),
        ((200, {}), "stranger", AuthError, "fails verification.*--ssl-ca-location"),
    ],
)
def test_a_token_endpoints_outage_is_told_from_its_refusal(
    certificates, provider, answer, ca, kind, message
):
    provider.canned["ann"] = answer
    trusted = {URL: provider.url, "ssl_ca_location": str(certificates / f"{ca}.crt")}
    with pytest.raises(kind, match=message):
        fetch_token(load(OAUTH | trusted))


def test_a_refusal_that_quotes_the_secret_is_never_repeated(
    certificates, provider, monkeypatch, caplog
):
    """As when a secret is revoked under a running client, and librdkafka renews its token."""
    monkeypatch.setattr(Cluster, "_connect", lambda _: None)
    revoked = {"sasl_oauthbearer_client_id": "bob", "sasl_oauthbearer_client_secret": "old-s3cret"}
    trusted = {URL: provider.url, "ssl_ca_location": str(certificates / "ca.crt")}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        brokers = {"brokers": (f"127.0.0.1:{silent.getsockname()[1]}",)}
        cluster = Cluster(load(OAUTH | revoked | trusted | brokers))
        producer = cluster.producer()

        def both_have_come():
            producer.poll(0)
            return "OIDC" in caplog.text and "OAUTHBEARER" in str(cluster._unreachable())

        wait_until(both_have_come, "the log line and the error")
        producer.close()
    assert f'token from "{provider.url}" (401)' in caplog.text
    assert "s3cret" not in caplog.text + str(cluster._unreachable())
