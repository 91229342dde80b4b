"""Tells each record's format, and takes it out of its envelopes."""

from collections.abc import Collection, Sequence
from itertools import repeat
from operator import contains
from typing import NamedTuple

from sdgad_io.serializers import connect, debezium
from sdgad_io.serializers.errors import Undecodable
from sdgad_io.serializers.fields import FieldExtractor
from sdgad_io.serializers.schema_registry.cache import SchemaCache
from sdgad_io.serializers.schema_registry.schema import Schema
from sdgad_io.values import json_records
from sdgad_io.values.columns import Fault
from sdgad_io.values.json_records import MAX_RECORD_BYTES, Record
from sdgad_schemas.settings.inputs import InputSettings

_HEADER = 5  # the registry's frame: a zero, and the schema's id in four bytes
_NO_ROW = Fault("bad_envelope", "after", "is not an object")


class Parsed(NamedTuple):
    records: list[Record]  # [N]: empty where there is a fault or a skip
    faults: dict[int, Fault]
    skips: dict[int, str]


class Deserializer:
    """Plain JSON records stay whole. Any other becomes an object of `fields`, by their full names.

    `numbers` and `times` are those of the fields that are read as such. With `updates`, a changed
    row counts as a new one.
    """

    def __init__(
        self,
        settings: InputSettings,
        fields: Collection[str],
        numbers: Collection[str] = (),
        times: Collection[str] = (),
        updates: bool = False,
    ) -> None:
        self._catalog = SchemaCache(settings)
        self._picker = FieldExtractor(fields, numbers, times)
        self._wanted = {"insert", "snapshot", "update"} if updates else {"insert", "snapshot"}

    def read(self, values: Sequence[bytes | None]) -> Parsed:
        """Raises `SchemaUnavailable` if the registry must be asked, and cannot say."""
        texts = [value or b"" for value in values]
        framed: dict[int, int] = {}
        skips: dict[int, str] = {}
        if min(texts, default=b"{") < b"\x01":  # no JSON is empty, or starts with a zero
            skips = {row: "tombstone" for row, value in enumerate(values) if value is None}
            framed = {
                row: int.from_bytes(text[1:_HEADER])
                for row, text in enumerate(texts)
                if _HEADER <= len(text) <= MAX_RECORD_BYTES and text[0] == 0
            }
        schemas = {id_: self._catalog.find(id_) for id_ in dict.fromkeys(framed.values())}

        bodies = {row: texts[row] for row in framed}
        for row in (*framed, *skips):
            texts[row] = b"{}"
        parsed = Parsed(*json_records.parse(texts), skips)
        for row in _perhaps_enveloped(parsed.records):
            self._settle(parsed, row, None, b"")
        for row, id_ in framed.items():
            if isinstance(schema := schemas[id_], Fault):
                parsed.faults[row] = schema
            else:
                self._settle(parsed, row, schema, bodies[row][_HEADER:])
        return parsed

    def _settle(self, parsed: Parsed, row: int, schema: Schema | None, body: bytes) -> None:
        record, parsed.records[row] = parsed.records[row], {}
        try:
            found = self._open(schema.read(body) if schema else record, schema)
        except Undecodable as refusal:
            parsed.faults[row] = refusal.fault
            return
        if isinstance(found, str):
            parsed.skips[row] = found
        else:
            parsed.records[row] = found

    def _open(self, record: Record, schema: Schema | None) -> Record | str:
        """The record's fields, or the word for why it is skipped."""
        layers, typed = [record], schema is not None
        if connect.is_envelope(record):
            if record["payload"] is None:
                return "tombstone"
            if typed := record["schema"] is not None:
                record["payload"] = connect.with_types(record["payload"], record["schema"])
            if not isinstance(record["payload"], dict):
                raise Undecodable(_NO_ROW._replace(field="payload"))
            layers.insert(0, record["payload"])
        if operation := debezium.operation(layers[0]):
            if operation not in self._wanted:
                return operation
            if not isinstance(after := layers[0].get("after"), dict):
                raise Undecodable(_NO_ROW)
            layers.insert(0, after)
        if schema:
            return self._picker.pick(layers, schema.hides_decimals, schema.zero_is_unset)
        if len(layers) == 1:
            return record
        return self._picker.pick(layers, bool(operation) and not typed, zero_is_unset=False)


def _perhaps_enveloped(records: list[Record]) -> list[int]:
    if any(map(contains, records, repeat("op"))) or any(map(contains, records, repeat("schema"))):
        return [row for row, record in enumerate(records) if "op" in record or "schema" in record]
    return []
