"""A policy's TOML file, and its lists' files beside it."""

import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli_w
from msgspec.structs import replace

from sdgad_core.durable import write_durably
from sdgad_io.expressions.compiler import parse
from sdgad_io.files.formats.text import read_blocks
from sdgad_io.policies import lists
from sdgad_io.policies.list_files import as_line, read_values
from sdgad_io.policies.policy import Policy, PolicyError, naming
from sdgad_io.values import parsing
from sdgad_schemas.policy import (
    ACTIONS,
    MAX_LISTS,
    MAX_RULES,
    MAX_WINDOWS,
    ListSpec,
    PolicySpec,
    RuleSpec,
    WindowSpec,
)
from sdgad_schemas.settings.loading import refuse_unknown

MAX_CHARACTERS = 32_000_000
_MOST_INLINE = 100  # values, of a list that is written
_CONTROL = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\ud800-\\udfff]")
_NAME = re.compile(r"[^\W\d]\w{0,63}")

Table = TypeVar("Table", bound=msgspec.Struct)


def read_policy(path: Path) -> Policy:
    """It is checked as far as it can be without knowing the fields."""
    text, length = [], 0
    for lines, size in read_blocks(path):
        text += lines
        if (length := length + size) > MAX_CHARACTERS:
            raise PolicyError(f"{path} has over {MAX_CHARACTERS:,} characters. Give lists a file.")
    with naming(str(path)):
        try:
            document = tomllib.loads(re.sub("\r\n?", "\n", "".join(text)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            curly = re.search("[\u2018\u2019\u201c\u201d]", "".join(text))
            hint = ". It has curly quotes, where TOML needs straight ones" if curly else ""
            raise PolicyError(f"it is not valid TOML: {error}{hint}") from None
        return policy_of(document, path.parent)


def policy_of(document: Mapping[str, Any], folder: Path = Path()) -> Policy:
    """From TOML's tables. A list's file is found from `folder`."""
    if not document:
        raise PolicyError('it is empty. For a policy without rules, write fallback = "approve"')
    parts = {key: document.get(key, {}) for key in ("lists", "windows")}
    rules = document.get("rules", [])
    if not (isinstance(rules, list | tuple) and all(isinstance(p, dict) for p in parts.values())):
        raise PolicyError("rules are written [[rules]], lists [lists.NAME] and windows likewise")
    for kind, found, most in (
        ("rules", rules, MAX_RULES),
        ("lists", parts["lists"], MAX_LISTS),
        ("windows", parts["windows"], MAX_WINDOWS),
    ):
        if len(found) > most:
            raise PolicyError(f"it has {len(found):,} {kind}, and the limit is {most}")
    names = [*parts["lists"], *parts["windows"]]
    if wrong := [name for name in names if not _NAME.fullmatch(str(name))]:
        raise PolicyError(f"{wrong[0]!r} cannot be used in a rule. Use letters, digits and _")
    _refuse_twice([name.casefold() for name in names], "lists or windows")

    specs, pieces, windows = {}, {}, {}
    for name, table in parts["lists"].items():
        with naming(f"list {name}"):
            specs[name], pieces[name] = _list(table, folder)
    for name, table in parts["windows"].items():
        with naming(f"window {name}"):
            windows[name] = _table(table, WindowSpec)
    read = tuple(_rule(number, table) for number, table in enumerate(rules, 1))
    _refuse_twice([rule.name for rule in read], "rules")
    rest = _table({**document, "lists": {}, "windows": {}, "rules": []}, PolicySpec)
    return Policy(replace(rest, lists=specs, windows=windows, rules=read), pieces)


def write_policy(policy: Policy, path: Path) -> list[Path]:
    """Returns the files of its long lists, which go beside it."""
    specs, files = dict(policy.spec.lists), {}
    for name, pieces in policy.pieces.items():
        if len(values := sorted(lists.values_in(pieces))) <= _MOST_INLINE:
            specs[name] = replace(specs[name], values=tuple(values))
        else:
            file = path.with_name(f"{path.stem}.{name}.txt")
            specs[name] = replace(specs[name], file=file.name)
            files[file] = "".join(map(as_line, values))
    document = msgspec.to_builtins(replace(policy.spec, lists=specs), builtin_types=[datetime])
    rules = (f"\n[[rules]]\n{tomli_w.dumps(rule)}" for rule in document.pop("rules", ()))
    text = tomli_w.dumps({"fallback": policy.spec.fallback} | document) + "".join(rules)
    for file, content in (files | {path: text}).items():
        try:
            write_durably(file, content.encode())
        except OSError as error:
            raise PolicyError(f"Cannot write {file}: {error.strerror}.") from None
    return list(files)


def _list(table: Any, folder: Path) -> tuple[ListSpec, lists.Pieces]:
    if isinstance(table, dict):
        table = table | {key: _times(table[key]) for key in ("until", "after") if key in table}
    spec = _table(table, ListSpec)
    values = lists.cleaned(spec.values)
    if spec.file is not None:
        values |= read_values(folder / spec.file.replace("\\", "/"))
    if both := values & {*spec.until, *spec.after}:
        raise PolicyError(f"{min(both)!r} is on it both for good and with a time")
    return replace(spec, values=(), file=None), lists.in_pieces(values)


def _times(table: Any) -> dict[str, datetime]:
    """One without a zone is UTC."""
    if not isinstance(table, dict) or not all(isinstance(t, str | date) for t in table.values()):
        raise PolicyError("until and after give each value a time, as in a7 = 2027-01-31T12:00:00Z")
    times: dict[str, datetime] = {}
    for key, given in table.items():
        with naming(f"the time of {key!r}"):
            moment = parsing.moment(parsing.time(given, "s")).astimezone(UTC)
        times |= dict.fromkeys(lists.cleaned([key]), moment)
    return times


def _rule(number: int, table: Any) -> RuleSpec:
    name = table.get("name") if isinstance(table, dict) else None
    with naming(f"rule {name[:200]!r}" if name and isinstance(name, str) else f"rule {number}"):
        rule = _table(table, RuleSpec)
        if not rule.name.strip() or _CONTROL.search(rule.name):
            raise PolicyError("its name must be one line of text")
        if rule.holdout and rule.then == "approve":
            raise PolicyError("a holdout lets payments through, which an approval does already")
        try:
            parse(rule.when)
        except ValueError as problem:
            raise PolicyError(f"`when` {problem}") from None
        return rule


def _table(table: Any, kind: type[Table]) -> Table:
    if not isinstance(table, dict):
        raise PolicyError("it is not a table of keys and values")
    refuse_unknown(table, list(kind.__struct_fields__), "here")
    for key in table.keys() & {"then", "fallback"}:
        if table[key] not in ACTIONS:
            raise PolicyError(f"{key} must be one of {', '.join(ACTIONS)}; found {table[key]!r}")
    return msgspec.convert(table, kind)


def _refuse_twice(names: list[str], kind: str) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise PolicyError(f"two {kind} are called {twice[0]!r}")
