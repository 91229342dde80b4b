"""A topic's records, in any format and envelope, to plain values."""

from sdgad_io.serializers.deserializer import Deserializer, Parsed
from sdgad_io.serializers.errors import SchemaUnavailable, Throttled

__all__ = ["Deserializer", "Parsed", "SchemaUnavailable", "Throttled"]
