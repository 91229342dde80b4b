"""The formats that a Schema Registry holds schemas for. Each is a module here, and a row below.

A format's module has `make_reader(schema: RegisteredSchema) -> RecordReader`. It is imported with
the first schema of its type, so that a site pays only for the libraries that it uses.
"""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from sdgad_io.serializers.rejects import Undecodable
from sdgad_io.values.columns import Fault
from sdgad_io.values.json_records import Record


class TopicFormat(NamedTuple):
    title: str
    module: str
    fetched_as: str | None = None  # the registry's `?format=`, which some refuse for other types


# By the registry's `schemaType`.
FORMATS = {
    "AVRO": TopicFormat("Avro", "avro"),
    "PROTOBUF": TopicFormat("Protobuf", "protobuf", fetched_as="serialized"),
    "JSON": TopicFormat("JSON Schema", "json_schema"),
}

_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class RegisteredSchema(NamedTuple):
    schema_type: str
    text: str
    references: dict[str, str]  # the text of all that it needs, however indirectly, by name


class RecordReader(NamedTuple):
    read: Callable[[bytes], Record]  # takes what follows the id, and may raise `Undecodable`
    hides_decimals: bool = False  # a field may be a base64 decimal, though not known as one
    zero_is_unset: bool = False


def reader_for(schema: RegisteredSchema) -> RecordReader:
    if schema.schema_type not in FORMATS:
        *others, last = (known.title for known in FORMATS.values())
        raise bad_schema(f"is not {', '.join(others)} or {last}")
    module = import_module(f"{__name__}.{FORMATS[schema.schema_type].module}")
    try:
        reader: RecordReader = module.make_reader(schema)
    except _MALFORMED:
        raise bad_schema("is malformed or incomplete") from None
    return reader


def bad_schema(problem: str) -> Undecodable:
    return Undecodable(Fault("bad_schema", "its schema", problem))
