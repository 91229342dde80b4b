"""Schemas by their ids, remembered so that the registry is seldom asked."""

from importlib import import_module
from time import monotonic
from typing import Any

from sdgad_io.serializers.errors import Throttled, Undecodable
from sdgad_io.serializers.schema_registry.schema import Schema, Source
from sdgad_io.values.columns import Fault
from sdgad_schemas.settings.inputs import InputSettings

MAX_SCHEMAS = 1024
MAX_REFUSALS = 131_072  # more than one fetch's records, which are tried again as a whole
REFUSALS_PER_SECOND = 100
REFUSAL_LIFE = 5.0  # seconds: an id may be registered later, or reach a replica late

_MODULES = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json_schema"}
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_NO_REGISTRY = Fault(
    "no_registry", "the record", "is framed for a Schema Registry; set --schema-registry-url"
)


class SchemaCache:
    def __init__(self, settings: InputSettings) -> None:
        self._registry = None
        if settings.schema_registry_url:
            # Its libraries take time and memory that a site of plain JSON need not spend.
            from sdgad_io.serializers.schema_registry.client import SchemaRegistry

            self._registry = SchemaRegistry(settings)
        self._schemas: dict[int, Schema] = {}
        self._refusals: dict[int, tuple[Fault, float]] = {}
        self._second_ends, self._refused = 0.0, 0

    def find(self, id_: int) -> Schema | Fault:
        if self._registry is None:
            return _NO_REGISTRY
        if schema := self._schemas.get(id_):
            return schema
        if (now := monotonic()) >= self._second_ends:
            self._second_ends, self._refused = now + 1, 0
        if id_ in self._refusals:
            fault, expires = self._refusals[id_]
            # Asking again leaves half the allowance to new ids, so that a flood is got through.
            if now < expires or 2 * self._refused >= REFUSALS_PER_SECOND:
                return fault
        if self._refused >= REFUSALS_PER_SECOND:
            # To refuse the id unasked could make dead letters of a new schema's records.
            raise Throttled(
                f"Records name more than {REFUSALS_PER_SECOND} unknown schema ids a second, so "
                "the Schema Registry is asked about them slowly."
            )
        try:
            schema = _prepare(self._registry.fetch(id_))
        except Undecodable as refusal:
            self._refused += 1
            _remember(self._refusals, id_, (refusal.fault, now + REFUSAL_LIFE), MAX_REFUSALS)
            return refusal.fault
        _remember(self._schemas, id_, schema, MAX_SCHEMAS)
        return schema


def _prepare(source: Source) -> Schema:
    if source.kind not in _MODULES:
        raise Undecodable(Fault("bad_schema", "its schema", "is not Avro, Protobuf or JSON Schema"))
    module = import_module(f"sdgad_io.serializers.{_MODULES[source.kind]}")
    try:
        schema: Schema = module.prepare(source)
    except _MALFORMED:
        raise Undecodable(Fault("bad_schema", "its schema", "is malformed or incomplete")) from None
    return schema


def _remember(memory: dict[int, Any], id_: int, value: Any, room: int) -> None:
    memory.pop(id_, None)
    memory[id_] = value
    if len(memory) > room:
        del memory[next(iter(memory))]
