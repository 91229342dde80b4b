"""A topic's records, in any format and envelope, to events and labels."""

from sdgad_io.serializers.rejects import SchemaUnavailable

__all__ = ["SchemaUnavailable"]
