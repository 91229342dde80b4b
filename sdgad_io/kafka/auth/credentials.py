"""The security settings, in librdkafka's terms."""

import ssl
from pathlib import Path

from msgspec.structs import fields

from sdgad_io.kafka.auth.tls import broker_context, endpoint_context
from sdgad_schemas.settings.secret import Secret
from sdgad_schemas.settings.security import SecuritySettings


def librdkafka_options(settings: SecuritySettings) -> dict[str, str]:
    """They hold the secrets as text, so they are for a client's constructor alone."""
    options = {
        field.name.replace("_", "."): value.reveal() if isinstance(value, Secret) else value
        for field in fields(SecuritySettings)
        if (value := getattr(settings, field.name))
    }
    # librdkafka brings its own OpenSSL, which must trust what Python's does.
    system = ssl.get_default_verify_paths().cafile
    if settings.uses_tls:
        broker_context(settings)  # names a bad file, as librdkafka would not
        if system:
            options.setdefault("ssl.ca.location", system)
    if settings.uses_oauth:
        # Each client fetches its own tokens. With `oauth_cb` they could share one, but then
        # confluent-kafka sleeps for a second whenever a client is made.
        options["sasl.oauthbearer.method"] = "oidc"
        endpoint_context(settings)  # likewise
        if files := [Path(path) for path in (system, settings.ssl_ca_location) if path]:
            options["https.ca.pem"] = "\n".join(f.read_text("ascii", "ignore") for f in files)
    return options
