"""The values, as a file of defaults, as a schema and as a reference."""

import json
import textwrap
from collections.abc import Iterator, Mapping

import yaml

from scripts.chart import schemas
from scripts.chart.values import Section, Value

Members = Mapping[str, Value | Section]

_SOURCE = "`python -m scripts.chart` writes this from scripts/chart/values.py."


def values_file(members: Members) -> str:
    parts = ("\n".join(_lines({key: member})) for key, member in members.items())
    return "\n\n".join([f"# {_SOURCE}", *parts]) + "\n"


def _lines(members: Members) -> Iterator[str]:
    for key, member in members.items():
        yield from (f"# {line}" for line in textwrap.wrap(member.meaning, 92))
        if isinstance(member, Section):
            yield f"{key}:"
            yield from (f"  {line}" for line in _lines(member.members))
        else:
            yield from yaml.safe_dump({key: member.default}, sort_keys=False).splitlines()


def defaults(members: Members) -> dict[str, object]:
    return {
        key: defaults(member.members) if isinstance(member, Section) else member.default
        for key, member in members.items()
    }


def schema_file(members: Members) -> schemas.Schema:
    root = _schema(members)
    root["properties"]["global"] = {"type": "object"}  # Helm gives it to a subchart
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#"}
    return dialect | root | {"definitions": schemas.definitions()}


def _schema(members: Members) -> schemas.Schema:
    return schemas.closed(
        {
            key: {"description": member.meaning}
            | (_schema(member.members) if isinstance(member, Section) else member.schema)
            for key, member in members.items()
        }
    )


def reference(members: Members) -> str:
    """What all components have alike is listed once."""
    sections = {key: section for key, section in members.items() if isinstance(section, Section)}
    components = {key: s.members for key, s in sections.items() if "resources" in s.members}
    first, *others = components.values()
    alike = {key: m for key, m in first.items() if all(other.get(key) == m for other in others)}
    parts = [
        f"<!-- {_SOURCE} -->\n# The chart's values",
        "[Deployment](../docs/guides/deploy.md) shows their use, "
        "[Settings](../docs/reference/settings.md) what "
        "`settings` may hold,\nand [examples/](examples) has whole files.",
        _table({key: member for key, member in members.items() if key not in sections}),
        f"## Each component\n\nUnder {', '.join(f'`{key}`' for key in components)}.",
        _table(alike),
    ]
    for name, section in sections.items():
        own = {k: m for k, m in section.members.items() if not (name in components and k in alike)}
        parts += [f"## `{name}`\n\n{section.meaning}", _table(own)]
    return "\n\n".join(parts) + "\n"


def _table(members: Members) -> str:
    return "\n".join(["| Value | Default | Meaning |", "|---|---|---|", *_rows(members, "")])


def _rows(members: Members, path: str) -> Iterator[str]:
    for key, member in members.items():
        if isinstance(member, Section):
            yield f"| `{path}{key}` | | {member.meaning} |"
            yield from _rows(member.members, f"{path}{key}.")
        else:
            yield f"| `{path}{key}` | `{json.dumps(member.default)}` | {member.meaning} |"
