"""Security settings, secrets, certificate files and tokens, without a broker."""

import pytest

from sdgad_io.kafka.auth.credentials import librdkafka_options
from sdgad_io.kafka.auth.oauth import NoToken, fetch_token
from sdgad_io.kafka.auth.refusals import Refused
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.sources import Sources
from tests.kafka.harness.certificates import make_certificates
from tests.kafka.harness.identity_provider import CLIENT_SECRET, identity_provider

LOGIN = {"security_protocol": "Sasl_Ssl", "sasl_mechanism": "plain", "sasl_username": "ann"}
OAUTH = {
    "security_protocol": "SASL_SSL",
    "sasl_mechanism": "OAUTHBEARER",
    "sasl_oauthbearer_client_id": "ann",
    "sasl_oauthbearer_client_secret": CLIENT_SECRET,
}
URL = "sasl_oauthbearer_token_endpoint_url"


def load(flags, environ=None, config=None):
    return Sources(flags, environ or {}, config).load(KafkaSettings)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def provider(certificates):
    with identity_provider(certificates) as provider:
        yield provider


@pytest.mark.parametrize("saved", [b" a b ", b" a b \n", b"\xef\xbb\xbf a b \r\n"])
def test_a_secrets_file_outranks_a_later_source_and_loses_only_its_line_ending(tmp_path, saved):
    (file := tmp_path / "password").write_bytes(saved)
    settings = load(LOGIN | {"sasl_password_file": str(file)}, {"SDGAD_SASL_PASSWORD": "other"})
    assert settings.sasl_password.reveal() == " a b "
    assert "a b" not in repr(settings)


@pytest.mark.parametrize(
    ("saved", "cause"), [(None, "No such file"), (b"\n", "it is empty"), (b"\xff", "not text")]
)
def test_a_bad_secrets_file_is_named(tmp_path, saved, cause):
    if saved:
        (tmp_path / "password").write_bytes(saved)
    with pytest.raises(UserError, match=rf"\(SDGAD_SASL_PASSWORD_FILE\): .*{cause}"):
        load(LOGIN, {"SDGAD_SASL_PASSWORD_FILE": str(tmp_path / "password")})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"security_protocol": "tls"}, "expected one of PLAINTEXT, SASL_PLAINTEXT, SASL_SSL, SSL"),
        ({"ssl_ca_location": "a"}, "--ssl-ca-location has no effect with --security-protocol PL"),
        ({"sasl_password": "s3cret"}, "--sasl-password has no effect with --security-protocol"),
        ({"security_protocol": "ssl", "ssl_key_location": "a"}, "needs --ssl-certificate-location"),
        ({"security_protocol": "sasl_ssl"}, "SASL_SSL needs --sasl-mechanism"),
        (LOGIN, "PLAIN needs --sasl-password"),
        (LOGIN | {"sasl_password": ["s3cret"]}, "--sasl-password must be text"),
        (LOGIN | {"sasl_password": "s3cret", "sasl_password_file": "a"}, "not both"),
        (LOGIN | {"sasl_oauthbearer_scope": "a"}, "scope has no effect with --sasl-mechanism PL"),
        (OAUTH | {"sasl_username": "a"}, "username has no effect with --sasl-mechanism OAUTH"),
        (OAUTH, "OAUTHBEARER needs --sasl-oauthbearer-token-endpoint-url"),
        (OAUTH | {URL: "https://ann:s3cret@127.0.0.1/token"}, "with no user or password"),
    ],
)
def test_settings_that_contradict_or_fall_short_are_refused(flags, message):
    with pytest.raises(UserError, match=message) as error:
        load(flags)
    assert "s3cret" not in str(error.value)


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
        ((429, {}), "ca", NoToken, "unavailable"),
        ((400, {"error": "invalid_scope"}), "ca", Refused, "Check --sasl-oauthbearer-scope"),
        ((302, {}), "ca", Refused, r"without a token \(HTTP 302\)"),
        ((200, "a login page"), "ca", Refused, "without a token"),
        ((200, {"access_token": "opaque"}), "ca", Refused, "not a JWT"),
        ((200, {}), "stranger", Refused, "fails verification.*--ssl-ca-location"),
    ],
)
def test_a_token_endpoints_outage_is_told_from_its_refusal(
    certificates, provider, answer, ca, kind, message
):
    provider.canned["ann"] = answer
    trusted = {URL: provider.url, "ssl_ca_location": str(certificates / f"{ca}.crt")}
    with pytest.raises(kind, match=message):
        fetch_token(load(OAUTH | trusted))
