"""Avro records, read by their writer's schema.

fastavro would not do here: it cannot be given a limit, so that a few bytes can make it build an
array of billions, and a deep record of a recursive type overflows its C stack.
"""

import json
import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from uuid import UUID

from sdgad_io.serializers import logical_types
from sdgad_io.serializers.cursor import Cursor
from sdgad_io.serializers.errors import Undecodable
from sdgad_io.serializers.schema_registry.schema import Schema, Source
from sdgad_io.values.columns import Fault
from sdgad_io.values.json_records import Record

Read = Callable[[Cursor, int], Any]  # the number is the depth of what holds the value

_MISMATCH = Fault("bad_encoding", "the record", "does not match its Avro schema")
_NO_FIELDS = Fault("bad_encoding", "the record", "is not an Avro record or map")
_FLOAT, _DOUBLE = struct.Struct("<f").unpack, struct.Struct("<d").unpack
_PRIMITIVES: dict[str, Read] = {
    "null": lambda cursor, _: None,
    "boolean": lambda cursor, _: (False, True)[cursor.take(1)[0]],
    "int": lambda cursor, _: cursor.zigzag(),
    "long": lambda cursor, _: cursor.zigzag(),
    "float": lambda cursor, _: _FLOAT(cursor.take(4))[0],
    "double": lambda cursor, _: _DOUBLE(cursor.take(8))[0],
    "bytes": lambda cursor, _: cursor.take(cursor.zigzag()),
    "string": lambda cursor, _: cursor.take(cursor.zigzag()).decode(),
}


def prepare(source: Source) -> Schema:
    types = _Types()
    for text in source.references.values():
        types.reader(json.loads(text), "")
    read = types.reader(json.loads(source.text), "")
    if types.used - types.named.keys():
        raise LookupError

    def read_record(body: bytes) -> Record:
        cursor = Cursor(body)
        try:
            record = read(cursor, 0)
        except (IndexError, UnicodeError, RecursionError):
            raise Undecodable(_MISMATCH) from None
        if cursor.at != len(body):  # the mark of another registry's id
            raise Undecodable(_MISMATCH)
        if not isinstance(record, dict):
            raise Undecodable(_NO_FIELDS)
        return record

    return Schema(read_record)


class _Types:
    def __init__(self) -> None:
        self.named: dict[str, Read] = {}
        self.used: set[str] = set()

    def reader(self, schema: Any, namespace: str) -> Read:
        if isinstance(schema, list):
            branches = [self.reader(branch, namespace) for branch in schema]
            return lambda cursor, depth: _chosen(cursor, branches)(cursor, depth)
        if isinstance(schema, str):
            return _PRIMITIVES.get(schema) or self._by_name(_full_name(schema, namespace))
        if schema["type"] not in ("record", "error", "enum", "fixed"):
            return _with_meaning(self._unnamed(schema, namespace), schema)
        name = _full_name(schema["name"], schema.get("namespace", namespace))
        read = self._named(schema, name.rpartition(".")[0])
        self.named[name] = _with_meaning(read, {"connect.name": name} | schema)
        return self.named[name]

    def _by_name(self, name: str) -> Read:
        """A recursive type, or one from a later reference, is not there yet."""
        self.used.add(name)
        return self.named.get(name) or (lambda cursor, depth: self.named[name](cursor, depth))

    def _unnamed(self, schema: Record, namespace: str) -> Read:
        if schema["type"] == "array":
            item = self.reader(schema["items"], namespace)
            return lambda cursor, depth: [item(cursor, depth + 1) for _ in _items(cursor, depth)]
        if schema["type"] == "map":
            key, value = _PRIMITIVES["string"], self.reader(schema["values"], namespace)
            return lambda cursor, depth: {
                key(cursor, depth): value(cursor, depth + 1) for _ in _items(cursor, depth)
            }
        return self.reader(schema["type"], namespace)

    def _named(self, schema: Record, namespace: str) -> Read:
        if schema["type"] == "enum":
            symbols = list(map(str, schema["symbols"]))
            return lambda cursor, _: _chosen(cursor, symbols)
        if schema["type"] == "fixed":
            size = int(schema["size"])
            return lambda cursor, _: cursor.take(size)
        fields = [(str(f["name"]), self.reader(f["type"], namespace)) for f in schema["fields"]]

        def read_fields(cursor: Cursor, depth: int) -> Record:
            cursor.spend(len(fields), depth := depth + 1)
            return {name: read(cursor, depth) for name, read in fields}

        return read_fields


def _with_meaning(read: Read, schema: Record) -> Read:
    avro, connect = schema.get("logicalType"), schema.get("connect.name")
    convert = logical_types.AVRO.get(str(avro)) or logical_types.CONNECT.get(str(connect))
    if avro == "decimal":
        convert = partial(logical_types.decimal, scale=schema.get("scale", 0))
    elif connect == logical_types.CONNECT_DECIMAL:
        convert = partial(
            logical_types.decimal, scale=schema.get("connect.parameters", {}).get("scale")
        )
    elif avro == "uuid" and schema["type"] == "fixed" and schema["size"] == 16:
        convert = _uuid
    return (lambda cursor, depth: convert(read(cursor, depth))) if convert else read


def _uuid(data: bytes) -> str:
    return str(UUID(bytes=data))


def _full_name(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name.lstrip(".")


def _chosen(cursor: Cursor, choices: list[Any]) -> Any:
    if (index := cursor.zigzag()) < 0:
        raise IndexError
    return choices[index]


def _items(cursor: Cursor, depth: int) -> Iterator[int]:
    """Arrays and maps come in blocks. A negative count is followed by the block's size."""
    cursor.spend(0, depth + 1)
    while count := cursor.zigzag():
        if count < 0:
            cursor.zigzag()
        cursor.spend(abs(count), depth + 1)
        yield from range(abs(count))
