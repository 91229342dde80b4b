"""The JSON Schema of each public topic. Run as a module, it writes them to the folder given."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from sdgad_schemas.messages.alerts import Alert, Score
from sdgad_schemas.messages.decisions import Decision
from sdgad_schemas.messages.events import Interaction, Label, Report
from sdgad_schemas.messages.registry import RegistryRecord
from sdgad_schemas.messages.rings import Ring

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_TOPICS = {
    "interactions": Interaction,
    "labels": Label,
    "reports": Report,
    "scores": Score,
    "alerts": Alert,
    "decisions": Decision,
    "rings": Ring,
}


def json_schemas() -> dict[str, dict[str, Any]]:
    models = {"$schema": _DIALECT} | msgspec.json.schema(RegistryRecord)
    return {topic: _schema(message) for topic, message in _TOPICS.items()} | {"models": models}


def _schema(message: type) -> dict[str, Any]:
    """The message itself is the root, and only the types within it are definitions."""
    definitions = msgspec.json.schema(message)["$defs"]
    schema: dict[str, Any] = {"$schema": _DIALECT} | definitions.pop(message.__name__)
    return schema | {"$defs": definitions} if definitions else schema


if __name__ == "__main__":
    for topic, schema in json_schemas().items():
        Path(sys.argv[1], f"{topic}.json").write_text(json.dumps(schema, indent=2) + "\n")
