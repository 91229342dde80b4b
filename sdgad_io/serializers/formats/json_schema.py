"""JSON under a JSON Schema. The producer has validated it, so the schema gives only its types."""

import json
from typing import Any
from urllib.parse import unquote

from sdgad_io.serializers import logical_types
from sdgad_io.serializers.formats import RecordReader, RegisteredSchema
from sdgad_io.serializers.rejects import Undecodable
from sdgad_io.values import json_records
from sdgad_io.values.columns import Fault
from sdgad_io.values.json_records import Record


def make_reader(registered: RegisteredSchema) -> RecordReader:
    texts = [registered.text, *registered.references.values()]
    # Only Connect's converter writes logical types. Any other schema has nothing to add.
    by_connect = any("org.apache.kafka.connect." in t or "io.debezium." in t for t in texts)
    translation = _Translation(registered)
    types = translation.of(translation.root, translation.root) if by_connect else None

    def read(body: bytes) -> Record:
        record = json_records.parse_one(body)
        if isinstance(record, Fault):
            raise Undecodable(record)
        return logical_types.apply_connect_schema(record, types) if types else record

    has_decimals = any(logical_types.CONNECT_DECIMAL in text for text in texts)
    return RecordReader(read, hides_decimals=has_decimals and translation.in_doubt)


class _Translation:
    """From a JSON Schema to the Connect schema that it was made from."""

    def __init__(self, registered: RegisteredSchema) -> None:
        self.root = json.loads(registered.text)
        self.in_doubt = False
        self._documents = {name: json.loads(text) for name, text in registered.references.items()}
        self._done: dict[int, Record] = {}

    def of(self, schema: Any, document: Any) -> Record:
        if not isinstance(schema, dict):
            return {}
        if id(schema) in self._done:
            return self._done[id(schema)]
        if "$ref" in schema:
            return self.of(*self._follow(schema["$ref"], document))
        choices = [c for key in ("oneOf", "anyOf", "allOf") for c in schema.get(key, ())]
        choices = [c for c in choices if not isinstance(c, dict) or c.get("type") != "null"]
        title = schema.get("title")
        named = title == logical_types.CONNECT_DECIMAL or str(title) in logical_types.CONNECT
        if len(choices) == 1 and not named and "properties" not in schema:
            return self.of(choices[0], document)
        self.in_doubt |= bool(choices) and not named

        fields: list[Record] = []  # filled last, so that a recursive type can share it
        types = self._done[id(schema)] = {
            "type": schema.get("connect.type"),
            "name": title if named else None,
            "parameters": schema.get("connect.parameters"),
            "fields": fields,
        }
        for key, ours in (("items", "items"), ("additionalProperties", "values")):
            if isinstance(schema.get(key), dict) and "properties" not in schema:
                types[ours] = self.of(schema[key], document)
        for name, inner in schema.get("properties", {}).items():
            fields.append(self.of(inner, document) | {"field": name})
        return types

    def _follow(self, reference: str, document: Any) -> tuple[Any, Any]:
        """Only into what the registry gave: a `$ref` is never fetched."""
        name, _, pointer = reference.partition("#")
        found = document = self._documents.get(name) if name else document
        for key in unquote(pointer).split("/")[1:]:
            key = key.replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, dict) else None
        if found is None or pointer[:1] not in ("", "/"):
            self.in_doubt, found = True, None
        return found, document
