"""The operators and functions whose arguments have fixed types."""

import fnmatch
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from sdgad_core.events.layout import DAY, HOUR, SECOND
from sdgad_io.expressions.terms import NUMBER, TEXT, TIME, TRUTH, Kind, Values, by_row, truth
from sdgad_io.values.parsing import moment

_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


class Function(NamedTuple):
    returns: Kind
    run: Callable[..., Values]
    arguments: dict[str, Kind]  # by sqlglot's names
    optional: int = 0  # how many of the last may be left out


class Comparison(NamedTuple):
    holds: Callable[..., Values]
    fails: Callable[..., Values]  # neither is true of NaN

    def of(self, kind: Kind) -> Callable[[Values, Values], Values]:
        holds, fails = self
        if kind in (NUMBER, TIME):
            return lambda a, b: truth(holds(a, b), fails(a, b))
        if kind is TRUTH:
            return lambda a, b: truth(holds(a, b)) * np.abs(a * b)
        return by_row(TRUTH, holds)


def _differ(a: Values, b: Values) -> Values:
    return (a < b) | (a > b)


COMPARISONS: dict[type[exp.Expr], Comparison] = {
    exp.EQ: Comparison(operator.eq, _differ),
    exp.NEQ: Comparison(_differ, operator.eq),
    exp.LT: Comparison(operator.lt, operator.ge),
    exp.LTE: Comparison(operator.le, operator.gt),
    exp.GT: Comparison(operator.gt, operator.le),
    exp.GTE: Comparison(operator.ge, operator.lt),
}


def rounded(numbers: Values, digits: Values | int = 0) -> Values:
    """A half goes away from zero."""
    scale = 10.0 ** np.trunc(digits)
    return np.copysign(np.floor(np.abs(numbers) * scale + 0.5), numbers) / scale


def _finite(function: Callable[..., Values]) -> Callable[..., Values]:
    """A division by zero, and its like, is missing."""
    return lambda *numbers: (result := function(*numbers)) + 0 * result


@lru_cache(maxsize=1024)
def _pattern(like: str, flags: int = 0) -> re.Pattern[str]:
    """`fnmatch` makes one that never backtracks far."""
    return re.compile(fnmatch.translate(like.translate(_GLOB)), flags)


def _regexp_matches(words: Values, patterns: Values) -> Values:
    """Arrow has RE2, whose time is linear whatever the text."""
    import pyarrow as pa
    import pyarrow.compute as pc

    found = pc.match_substring_regex(pa.array(words, pa.string()), patterns[0])
    return np.array([0 if each is None else 2 * each - 1 for each in found.to_pylist()], np.int8)


def _substring(word: str, start: float, length: float | None = None) -> str:
    """From 1, or from the end if `start` is negative."""
    first = len(word) + int(start) if start < 0 else int(start) - 1
    return word[max(first, 0) : None if length is None else max(first + int(length), 0)]


def _numeric(run: Callable[..., Values], count: int = 1) -> Function:
    return Function(NUMBER, run, dict.fromkeys(("this", "expression")[:count], NUMBER))


def _of_text(
    returns: Kind, run: Callable[..., object], optional: int = 0, **others: Kind
) -> Function:
    return Function(returns, by_row(returns, run), {"this": TEXT, **others}, optional)


def _of_time(run: Callable[[Values], Values]) -> Function:
    return Function(NUMBER, run, {"this": TIME})


def _of_date(part: str) -> Function:
    return _of_time(by_row(NUMBER, lambda at: getattr(moment(int(at)), part)))


FUNCTIONS: dict[type[exp.Expr], Function] = {
    exp.And: Function(TRUTH, np.minimum, {"this": TRUTH, "expression": TRUTH}),
    exp.Or: Function(TRUTH, np.maximum, {"this": TRUTH, "expression": TRUTH}),
    exp.Not: Function(TRUTH, np.negative, {"this": TRUTH}),
    exp.Add: _numeric(np.add, 2),
    exp.Sub: _numeric(np.subtract, 2),
    exp.Mul: _numeric(np.multiply, 2),
    exp.Div: _numeric(_finite(np.divide), 2),
    exp.IntDiv: _numeric(_finite(lambda a, b: np.trunc(a / b)), 2),
    exp.Mod: _numeric(np.fmod, 2),
    exp.Pow: _numeric(_finite(np.power), 2),
    exp.Neg: _numeric(np.negative),
    exp.Abs: _numeric(np.abs),
    exp.Floor: _numeric(np.floor),
    exp.Ceil: _numeric(np.ceil),
    exp.Ln: _numeric(_finite(np.log)),
    exp.Sqrt: _numeric(np.sqrt),
    exp.Round: Function(NUMBER, rounded, {"this": NUMBER, "decimals": NUMBER}, optional=1),
    exp.Like: _of_text(TRUTH, lambda w, like: _pattern(like).match(w), expression=TEXT),
    exp.ILike: _of_text(TRUTH, lambda w, like: _pattern(like, re.I).match(w), expression=TEXT),
    exp.RegexpLike: Function(TRUTH, _regexp_matches, {"this": TEXT, "expression": TEXT}),
    exp.StartsWith: _of_text(TRUTH, str.startswith, expression=TEXT),
    exp.EndsWith: _of_text(TRUTH, str.endswith, expression=TEXT),
    exp.Contains: _of_text(TRUTH, operator.contains, expression=TEXT),
    exp.Lower: _of_text(TEXT, str.lower),
    exp.Upper: _of_text(TEXT, str.upper),
    exp.Trim: _of_text(TEXT, str.strip),
    exp.Length: _of_text(NUMBER, len),
    exp.Substring: _of_text(TEXT, _substring, optional=1, start=NUMBER, length=NUMBER),
    exp.Left: _of_text(TEXT, lambda w, n: w[: int(n)], expression=NUMBER),
    exp.Right: _of_text(TEXT, lambda w, n: w[-int(n) or len(w) :], expression=NUMBER),
    exp.Replace: _of_text(
        TEXT,
        lambda w, old, new: w.replace(old, new) if old else w,
        expression=TEXT,
        replacement=TEXT,
    ),
    exp.DPipe: _of_text(TEXT, operator.add, expression=TEXT),
    exp.Year: _of_date("year"),
    exp.Month: _of_date("month"),
    exp.Day: _of_date("day"),
    exp.Hour: _of_time(lambda times: np.floor(times / HOUR) % 24),
    exp.Minute: _of_time(lambda times: np.floor(times / (60 * SECOND)) % 60),
    exp.DayOfWeek: _of_time(lambda times: (np.floor(times / DAY) + 4) % 7),  # Sunday is 0
    exp.DayOfWeekIso: _of_time(lambda times: (np.floor(times / DAY) + 3) % 7 + 1),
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
