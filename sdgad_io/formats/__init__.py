"""A topic's records, in any format and envelope, to plain values."""

from sdgad_io.formats.errors import SchemaUnavailable, Throttled
from sdgad_io.formats.reading import Parsed, RecordReader

__all__ = ["Parsed", "RecordReader", "SchemaUnavailable", "Throttled"]
