"""A policy, as its TOML file spells it."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

MAX_RULES, MAX_LISTS, MAX_WINDOWS = 500, 64, 32

ActionName = Literal["approve", "challenge", "review", "decline"]
ACTIONS: tuple[ActionName, ...] = get_args(ActionName)  # from the mildest
_Name = Annotated[str, Meta(min_length=1, max_length=200)]


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class ListSpec(_Table, frozen=True, kw_only=True):
    field: _Name
    values: tuple[str | int, ...] = ()
    file: str | None = None  # with a value on each line, beside the policy's own
    # Values that are on it only for events before a time, or only from a time on.
    until: dict[str, datetime] = {}
    after: dict[str, datetime] = {}


class WindowSpec(_Table, frozen=True, kw_only=True):
    by: _Name
    over: _Name
    measure: _Name = "count"


class RuleSpec(_Table, frozen=True, kw_only=True):
    name: _Name
    when: str
    then: ActionName
    shadow: bool = False
    holdout: Annotated[float, Meta(ge=0, lt=1)] = 0.0


class PolicySpec(_Table, frozen=True, kw_only=True):
    fallback: ActionName = "approve"
    holdout_key: str | None = None
    lists: dict[str, ListSpec] = {}
    windows: dict[str, WindowSpec] = {}
    rules: tuple[RuleSpec, ...] = ()
