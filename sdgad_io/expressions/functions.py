"""The operators and functions whose arguments have fixed types."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sdgad_io.expressions.terms import Kind, Value

NUMBER, TEXT, TRUTH, TIME = Kind.NUMBER, Kind.TEXT, Kind.TRUTH, Kind.TIME

_NO_NUMBER = pa.scalar(None, pa.float64())
_LONGEST = 1 << 20  # characters


class Function(NamedTuple):
    """Arguments go by sqlglot's names, and any but the first of `constants` may be left out."""

    returns: Kind
    run: str | Callable[..., Value]
    arguments: dict[str, Kind]
    constants: Mapping[str, Kind] = MappingProxyType({})  # `run` gets them last, as plain values


def _finite(function: Callable[..., Value]) -> Callable[..., Value]:
    """A division by zero, and its like, is missing."""

    def run(*numbers: Value) -> Value:
        result = function(*numbers)
        return pc.if_else(pc.is_finite(result), result, _NO_NUMBER)

    return run


def _quotient(a: Value, b: Value) -> Value:
    return pc.trunc(pc.divide(a, b))


def _remainder(a: Value, b: Value) -> Value:
    return pc.subtract(a, pc.multiply(_quotient(a, b), b))


def _round(numbers: Value, digits: float = 0) -> Value:
    return pc.round(numbers, int(digits), "half_towards_infinity")


def _counting(kernel: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda values: kernel(values).cast(pa.float64())


def _slice(words: Value, start: float, stop: float = _LONGEST) -> Value:
    bounds = (int(min(max(bound, -_LONGEST), _LONGEST)) for bound in (start, stop))
    return pc.utf8_slice_codeunits(words, *bounds)


def _substring(words: Value, start: float, length: float = 2 * _LONGEST) -> Value:
    """From 1, or from the end if `start` is negative."""
    if start < 0:
        return _slice(_slice(words, start), 0, max(length, 0))
    return _slice(words, max(start - 1, 0), max(start - 1 + length, 0))


def _replace(words: Value, old: str, new: str = "") -> Value:
    return pc.replace_substring(words, old, new) if old else words


def _of(kind: Kind, count: int = 1) -> dict[str, Kind]:
    return dict.fromkeys(("this", "expression")[:count], kind)


def _matching(kernel: Callable[..., Value], **options: Any) -> Function:
    return Function(TRUTH, partial(kernel, **options), _of(TEXT), {"expression": TEXT})


def _part(kernel: Callable[..., Value], **options: Any) -> Function:
    return Function(NUMBER, _counting(partial(kernel, **options)), _of(TIME))


FUNCTIONS: dict[type[exp.Expr], Function] = {
    exp.And: Function(TRUTH, "and_kleene", _of(TRUTH, 2)),
    exp.Or: Function(TRUTH, "or_kleene", _of(TRUTH, 2)),
    exp.Not: Function(TRUTH, "invert", _of(TRUTH)),
    exp.Add: Function(NUMBER, "add", _of(NUMBER, 2)),
    exp.Sub: Function(NUMBER, "subtract", _of(NUMBER, 2)),
    exp.Mul: Function(NUMBER, "multiply", _of(NUMBER, 2)),
    exp.Div: Function(NUMBER, _finite(pc.divide), _of(NUMBER, 2)),
    exp.IntDiv: Function(NUMBER, _finite(_quotient), _of(NUMBER, 2)),
    exp.Mod: Function(NUMBER, _finite(_remainder), _of(NUMBER, 2)),
    exp.Pow: Function(NUMBER, _finite(pc.power), _of(NUMBER, 2)),
    exp.Neg: Function(NUMBER, "negate", _of(NUMBER)),
    exp.Abs: Function(NUMBER, "abs", _of(NUMBER)),
    exp.Floor: Function(NUMBER, "floor", _of(NUMBER)),
    exp.Ceil: Function(NUMBER, "ceil", _of(NUMBER)),
    exp.Round: Function(NUMBER, _round, _of(NUMBER), {"decimals": NUMBER}),
    exp.Ln: Function(NUMBER, _finite(pc.ln), _of(NUMBER)),
    exp.Sqrt: Function(NUMBER, _finite(pc.sqrt), _of(NUMBER)),
    exp.Like: _matching(pc.match_like),
    exp.ILike: _matching(pc.match_like, ignore_case=True),
    exp.RegexpLike: _matching(pc.match_substring_regex),  # RE2, whose time is linear
    exp.StartsWith: _matching(pc.starts_with),
    exp.EndsWith: _matching(pc.ends_with),
    exp.Contains: _matching(pc.match_substring),
    exp.Lower: Function(TEXT, "utf8_lower", _of(TEXT)),
    exp.Upper: Function(TEXT, "utf8_upper", _of(TEXT)),
    exp.Trim: Function(TEXT, "utf8_trim_whitespace", _of(TEXT)),
    exp.Length: Function(NUMBER, _counting(pc.utf8_length), _of(TEXT)),
    exp.Substring: Function(TEXT, _substring, _of(TEXT), {"start": NUMBER, "length": NUMBER}),
    exp.Left: Function(TEXT, lambda w, n: _slice(w, 0, n), _of(TEXT), {"expression": NUMBER}),
    exp.Right: Function(
        TEXT, lambda w, n: _slice(w, -n or _LONGEST), _of(TEXT), {"expression": NUMBER}
    ),
    exp.Replace: Function(TEXT, _replace, _of(TEXT), {"expression": TEXT, "replacement": TEXT}),
    exp.DPipe: Function(TEXT, lambda a, b: pc.binary_join_element_wise(a, b, ""), _of(TEXT, 2)),
    exp.Year: _part(pc.year),
    exp.Month: _part(pc.month),
    exp.Day: _part(pc.day),
    exp.Hour: _part(pc.hour),
    exp.Minute: _part(pc.minute),
    exp.DayOfWeek: _part(pc.day_of_week, week_start=7),
    exp.DayOfWeekIso: _part(pc.day_of_week, count_from_zero=False),
}

# What EXTRACT takes.
PARTS: dict[str, type[exp.Expr]] = {
    "year": exp.Year,
    "month": exp.Month,
    "day": exp.Day,
    "hour": exp.Hour,
    "minute": exp.Minute,
    "dow": exp.DayOfWeek,
    "dayofweek": exp.DayOfWeek,
    "isodow": exp.DayOfWeekIso,
    "dayofweekiso": exp.DayOfWeekIso,
}
