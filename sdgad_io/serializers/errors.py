"""The two ways in which a record goes unread: for good, and for now."""

from sdgad_io.values.columns import Fault


class Undecodable(Exception):
    """The record is a dead letter."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class SchemaUnavailable(Exception):
    """The Schema Registry cannot answer now. The same records must be decoded again later."""


class Throttled(SchemaUnavailable):
    """The registry is well, and is being spared. Each later try gets further."""
