"""The fields that a mapping names, picked out of a decoded record and its envelopes."""

import re
from base64 import b64encode
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sdgad_io.serializers.errors import Undecodable
from sdgad_io.serializers.logical_types import Composite, Unreadable, variable_decimal
from sdgad_io.values.columns import Fault
from sdgad_io.values.json_records import ABSENT, Record, find

_WRAPPED = {Composite, Unreadable, bytes, dict, list}
# `1234` is among these: as base64 it is the decimal -26,588.24, at a scale of 2.
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:[A-Za-z0-9+/][A-Za-z0-9+/=]|==)")
_NO_SCHEMA = (
    "may be a base64 decimal, which cannot be read without its schema; in the connector, set "
    "value.converter.schemas.enable=true or decimal.handling.mode=double"
)


class FieldExtractor:
    def __init__(
        self, fields: Iterable[str], numbers: Collection[str], times: Collection[str]
    ) -> None:
        self._fields = list(dict.fromkeys(fields))
        self._numbers = numbers
        self._times = times

    def pick(self, layers: Sequence[Record], untyped: bool, zero_is_unset: bool) -> Record:
        """Each field from the first layer that has it. All else is dropped, and frees its memory.

        With `untyped`, a connector wrote the values, and no schema says which are decimals.
        """
        row, picked = layers[0], {}
        for field in self._fields:
            if (value := row[field] if field in row else _find(layers, field)) is ABSENT:
                continue
            if untyped and isinstance(value, dict) and value.keys() == {"scale", "value"}:
                value = variable_decimal(value)
            picked[field] = self._unwrap(field, value) if type(value) in _WRAPPED else value
        if untyped:
            for field in self._numbers:
                if isinstance(picked.get(field), str) and _BASE64.fullmatch(picked[field]):
                    raise Undecodable(Fault("bad_number", field, _NO_SCHEMA))
        if zero_is_unset:
            picked.update((field, None) for field in self._times if picked.get(field) == 0)
        return picked

    def _unwrap(self, field: str, value: Any) -> Any:
        if isinstance(value, Composite):
            value = value.value
        if isinstance(value, bytes):
            value = Unreadable(value, "is bytes, which its schema does not call a decimal")
        if isinstance(value, Unreadable) and (field in self._numbers or field in self._times):
            reason = "bad_number" if field in self._numbers else "bad_time"
            raise Undecodable(Fault(reason, field, value.problem))
        return _plain(value)


def _find(layers: Sequence[Record], field: str) -> Any:
    for layer in layers:
        if (found := find(layer, field)) is not ABSENT:
            return found
    return ABSENT


def _plain(value: Any) -> Any:
    match value:
        case Composite():
            return _plain(value.value)
        case Unreadable():
            return _plain(value.raw)
        case bytes():
            return b64encode(value).decode()
        case dict():
            return {key: _plain(inner) for key, inner in value.items()}
        case list():
            return list(map(_plain, value))
    return value
