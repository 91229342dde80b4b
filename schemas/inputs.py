"""How the records of input and label topics are encoded."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from schemas.errors import UserError
from schemas.secret import Secret


class InputSettings(Struct, frozen=True, kw_only=True):
    max_clock_skew_s: Annotated[
        int, Meta(ge=0, description="An event further ahead of the clock is a dead letter.")
    ] = 3600
    schema_registry_url: Annotated[
        tuple[str, ...], Meta(description="A Schema Registry, for Avro, Protobuf and JSON Schema.")
    ] = ()
    schema_registry_username: Annotated[
        str | None, Meta(description="The Schema Registry's user, or API key.")
    ] = None
    schema_registry_password: Annotated[
        Secret | None, Meta(description="That user's password, or API secret.")
    ] = None
    schema_registry_password_file: Annotated[
        str | None, Meta(description="A file that holds that password.")
    ] = None
    schema_registry_ca_file: Annotated[
        str | None, Meta(description="The authorities that may sign the Schema Registry, in PEM.")
    ] = None
    schema_registry_cert_file: Annotated[
        str | None, Meta(description="A client certificate for the Schema Registry, in PEM.")
    ] = None
    schema_registry_key_file: Annotated[
        str | None, Meta(description="That certificate's key, unless its file holds it too.")
    ] = None

    def __post_init__(self) -> None:
        # Messages show the URL, so it may hold no password. Nor may this one repeat it.
        if not all(re.fullmatch(r"https?://[^@\s/][^@\s]*", u) for u in self.schema_registry_url):
            raise UserError(
                "--schema-registry-url must start with http:// or https://, and hold no user or "
                "password: those go in --schema-registry-username and --schema-registry-password."
            )
        passwords = [self.schema_registry_password, self.schema_registry_password_file]
        if sum(map(bool, passwords)) != bool(self.schema_registry_username):
            raise UserError(
                "--schema-registry-username goes with one of --schema-registry-password and "
                "--schema-registry-password-file."
            )
        if self.schema_registry_key_file and not self.schema_registry_cert_file:
            raise UserError("--schema-registry-key-file needs --schema-registry-cert-file.")
