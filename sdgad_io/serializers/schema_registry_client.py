"""Asks a Schema Registry, and tells its "no" from its absence."""

import logging
import ssl
from collections.abc import Callable
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from sdgad_io.serializers.formats import FORMATS, RegisteredSchema, bad_schema
from sdgad_io.serializers.rejects import SchemaUnavailable, Undecodable
from sdgad_io.values.columns import Fault
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.inputs import InputSettings

TIMEOUT = 3.0
MAX_REFERENCES = 256

_MAX_ID = 2**31 - 1  # beyond it a registry answers a bare 404, as a wrong URL would
# The registry's own codes for a missing subject, version and schema. A proxy's 404 has none.
_NOT_FOUND = {40401, 40402, 40403}
_ADVICE = {
    401: "check --schema-registry-username and its password",
    403: (
        "this user may not read the schema. Redpanda says so of an unknown id too, unless the "
        "user may describe the registry"
    ),
    404: "--schema-registry-url does not lead to a registry",
}

for _name in ("httpx", "httpx2", "httpcore", "httpcore2"):  # they narrate every request
    logging.getLogger(_name).setLevel(logging.WARNING)


class SchemaRegistry:
    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self._client: SchemaRegistryClient | None = _connect(settings)

    def fetch(self, id_: int) -> RegisteredSchema:
        unknown = Fault("unknown_schema", f"schema {id_}", "is not in the Schema Registry")
        if id_ > _MAX_ID:
            raise Undecodable(unknown)
        schema = self._request(lambda client: _get_schema(client, id_), unknown)
        schema_type = str(schema.schema_type or "AVRO")
        form = FORMATS[schema_type].fetched_as if schema_type in FORMATS else None
        if form:
            schema = self._request(lambda client: client.get_schema(id_, fmt=form), unknown)

        texts: dict[str, str] = {}
        needed = list(schema.references or ())
        while needed:
            reference = needed.pop()
            if (name := str(reference.name)) in texts:
                continue
            if len(texts) == MAX_REFERENCES:
                raise bad_schema(f"has more than {MAX_REFERENCES} references")
            found = self._version(str(reference.subject), reference.version or -1, form)
            texts[name] = str(found.schema_str)
            needed += found.references or ()
        return RegisteredSchema(schema_type, str(schema.schema_str), texts)

    def _version(self, subject: str, version: int, form: str | None) -> Schema:
        gone = Fault("bad_schema", "its schema", "refers to one that the registry does not have")
        return self._request(
            lambda client: client.get_version(subject, version, deleted=True, fmt=form).schema, gone
        )

    def _request(self, get: Callable[[SchemaRegistryClient], Schema], absent: Fault) -> Schema:
        try:
            self._client = self._client or _connect(self._settings)
            # Its caches ignore the form that is asked for, and only grow.
            self._client.clear_caches()  # type: ignore[no-untyped-call]
            schema = get(self._client)
            if not isinstance(schema.schema_str, str):
                raise TypeError
        except Exception as error:  # noqa: BLE001 (the client passes on whatever lies below it)
            if isinstance(error, SchemaRegistryError) and _is_not_found(error):
                raise Undecodable(absent) from None
            if self._client:  # the next one reads the certificates anew, as after a renewal
                self._client.close()
                self._client = None
            urls = ",".join(self._settings.schema_registry_url)
            raise SchemaUnavailable(f"The Schema Registry at {urls} {_cause(error)}.") from None
        return schema


def _get_schema(client: SchemaRegistryClient, id_: int) -> Schema:
    try:
        return client.get_schema(id_)
    except SchemaRegistryError as error:
        if error.http_status_code == 403:
            # Redpanda refuses an unknown id in the very words that it has for a forbidden one.
            # Its list of an id's versions is under another right, and admits that there is none.
            try:
                client.get_schema_versions(id_)
            except SchemaRegistryError as second:
                if _is_not_found(second):
                    raise
        raise


def _is_not_found(error: SchemaRegistryError) -> bool:
    code = error.error_code
    return error.http_status_code == 404 and isinstance(code, int) and code in _NOT_FOUND


def _cause(error: Exception) -> str:
    """In our words or the system's. An answer's body could repeat the credentials."""
    if isinstance(error, SchemaRegistryError):
        status = error.http_status_code
        return f"answered HTTP {status}" + (f": {_ADVICE[status]}" if status in _ADVICE else "")
    if isinstance(error, UserError):
        return f"cannot be asked: {str(error).rstrip('.')}"
    below: BaseException | None = error
    while below and not isinstance(below, OSError):
        below = below.__cause__ or below.__context__
    if isinstance(below, ssl.SSLCertVerificationError):
        return f"is not trusted ({below.verify_message}): check --schema-registry-ca-location"
    if isinstance(below, ssl.SSLError):
        return f"failed in TLS ({below.reason}): check the URL and the client certificate"
    if isinstance(below, TimeoutError):
        return f"did not answer within {TIMEOUT:g} s"
    if isinstance(below, OSError):
        return f"cannot be reached: {below.strerror}"
    return f"gave no answer that a registry would ({type(error).__name__})"


def _connect(settings: InputSettings) -> SchemaRegistryClient:
    config: dict[str, Any] = {
        "url": ",".join(settings.schema_registry_url),
        "timeout": TIMEOUT,
        "max.retries": 0,  # the caller waits, and says that it does
    }
    if password := settings.schema_registry_password:
        config["basic.auth.user.info"] = f"{settings.schema_registry_username}:{password.reveal()}"
    files = {
        "ca": settings.schema_registry_ca_location,
        "certificate": settings.schema_registry_certificate_location,
        "key": settings.schema_registry_key_location,
    }
    config |= {f"ssl.{kind}.location": path for kind, path in files.items() if path}
    if files["certificate"]:
        # Given no password at all, OpenSSL would ask the terminal for one.
        password = settings.schema_registry_key_password
        config["ssl.key.password"] = password.reveal() if password else ""
    try:
        return SchemaRegistryClient(config)
    except OSError as error:
        flags = [f"--schema-registry-{kind}-location" for kind, path in files.items() if path]
        cause = error.strerror
        if isinstance(error, ssl.SSLError):
            cause = "a file is not PEM, or the key or its password does not fit"
        raise UserError(f"Cannot load {' or '.join(flags) or 'the CAs'}: {cause}.") from None
