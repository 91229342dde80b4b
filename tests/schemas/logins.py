"""Kafka's settings from flags, and the flags of an OAuth login."""

from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.loading import SettingsLoader
from tests.kafka.harness.identity_provider import CLIENT_SECRET

OAUTH = {
    "security_protocol": "SASL_SSL",
    "sasl_mechanism": "OAUTHBEARER",
    "sasl_oauthbearer_client_id": "ann",
    "sasl_oauthbearer_client_secret": CLIENT_SECRET,
}
URL = "sasl_oauthbearer_token_endpoint_url"


def load(flags, environ=None, config=None):
    return SettingsLoader(flags, environ or {}, config).load(KafkaSettings)
