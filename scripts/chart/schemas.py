"""JSON Schemas for the kinds of value. Those of settings come from the settings themselves."""

from typing import Any

from msgspec import inspect

from sdgad_schemas.settings.loading import GROUPS, describe

Schema = dict[str, Any]

# The chart sets these, or they are for files.
_NOT_OFFERED = {"role", "data_dir", "http_port", "instance_id", "columns", "delimiter"}
# These are no secrets, but often come in the Secret beside one.
_BESIDE_SECRETS = ("_location", "_username", "_client_id")


def closed(properties: dict[str, Schema], **more: Any) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": properties} | more


def whole(least: int, most: int | None = None) -> Schema:
    return {"type": "integer", "minimum": least} | ({"maximum": most} if most else {})


def list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def or_null(schema: Schema) -> Schema:
    if "enum" in schema:
        return schema | {"enum": [*schema["enum"], None]}
    return schema | {"type": [schema["type"], "null"]}


def defined(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _keys(names: str) -> Schema:
    """A Kubernetes type. The API server checks what its keys hold."""
    return closed({name: {} for name in names.split()})


TEXT: Schema = {"type": "string"}
SWITCH: Schema = {"type": "boolean"}
POSITIVE: Schema = {"type": "number", "exclusiveMinimum": 0}
LABELS: Schema = {"type": "object", "additionalProperties": or_null(TEXT)}
OBJECTS = list_of({"type": "object"})
SIZE: Schema = TEXT | {"pattern": r"^\d+(\.\d+)?[KMGTP]i?$"}
AFFINITY = _keys("nodeAffinity podAffinity podAntiAffinity")
TOLERATIONS = list_of(_keys("key operator value effect tolerationSeconds"))
PEERS = list_of(_keys("ipBlock namespaceSelector podSelector"))
EGRESS = list_of(closed({"to": PEERS, "ports": list_of(_keys("port endPort protocol"))}))
SECURITY_CONTEXT = _keys(
    "runAsNonRoot runAsUser runAsGroup fsGroup fsGroupChangePolicy supplementalGroups "
    "supplementalGroupsPolicy seccompProfile appArmorProfile seLinuxOptions seLinuxChangePolicy "
    "sysctls"
)


def _of(kind: inspect.Type) -> Schema:
    """sdgad itself checks the rest, such as upper bounds."""
    match kind:
        case inspect.BoolType():
            return SWITCH
        case inspect.IntType(ge=least):
            return whole(least or 0)
        case inspect.FloatType():
            return {"type": "number"}
        case inspect.LiteralType(values=choices):
            return {"enum": list(choices)}
        case inspect.TupleType(item_types=(item, *_)):
            return list_of(_of(item))
        case inspect.VarTupleType():  # a variable holds them between commas
            return list_of(TEXT | {"pattern": "^[^,]+$"})
    return TEXT


def definitions() -> dict[str, Schema]:
    settings = [s for s in describe(*GROUPS) if s.key not in _NOT_OFFERED]
    source = or_null(closed({"name": TEXT, "key": TEXT}, required=["name", "key"]))
    amounts = {
        "type": ["object", "null"],
        "propertyNames": {"pattern": "^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$"},
    }
    return {
        "settings": closed(
            {
                s.key: {"description": s.description} | or_null(_of(s.type_info))
                for s in settings
                if not s.is_secret
            }
        ),
        "secrets": closed(
            {s.key: source for s in settings if s.is_secret or s.key.endswith(_BESIDE_SECRETS)}
        ),
        "resources": closed({"requests": amounts, "limits": amounts}),
    }
