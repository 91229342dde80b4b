"""A typed part of an expression, and how one type becomes another. A missing value is null."""

from collections.abc import Callable, Mapping
from enum import Enum
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sdgad_io.values.columns import ColumnReader
from sdgad_schemas.settings.mapping import InputMapping

Columns = Mapping[str, pa.Array]
Value = Any  # an Arrow array, or a scalar that stands for every row


class BadExpression(ValueError):
    """Its words follow the name of whatever holds the expression."""


class Kind(Enum):
    NUMBER = "a number"
    TEXT = "text"
    TRUTH = "true or false"
    TIME = "a time"
    UNTYPED = "a copied field"  # text, which is cast to whatever its place calls for
    NULL = "NULL"


TYPES = {
    Kind.NUMBER: pa.float64(),
    Kind.TEXT: pa.string(),
    Kind.TRUTH: pa.bool_(),
    Kind.TIME: pa.timestamp("us"),
    Kind.UNTYPED: pa.string(),
    Kind.NULL: pa.null(),
}


class Term(NamedTuple):
    kind: Kind
    run: Callable[[Columns], Value]
    constant: pa.Scalar | None = None
    exact_to: float = inf  # it stops counting beyond this

    @classmethod
    def of(cls, kind: Kind, value: object) -> "Term":
        scalar = value if isinstance(value, pa.Scalar) else pa.scalar(value, TYPES[kind])
        return cls(kind, lambda _: scalar, scalar)


def applied(kind: Kind, function: str | Callable[..., Value], *terms: Term) -> Term:
    """A function, or an Arrow kernel by its name. Of constants, it is worked out at once."""
    if isinstance(function, str):
        kernel = pc.get_function(function).call
        term = Term(kind, lambda columns: kernel([term.run(columns) for term in terms]))
    else:
        term = Term(kind, lambda columns: function(*[term.run(columns) for term in terms]))
    constant = all(each.constant is not None for each in terms)
    return Term.of(kind, term.run({})) if constant else term


def cast(term: Term, kind: Kind, mapping: InputMapping) -> Term | None:
    """None where no value of the one type is of the other. Text is read as the mapping reads it."""
    if term.kind is Kind.NULL:
        return Term.of(kind, None)
    if TYPES[term.kind] == TYPES[kind]:
        return term._replace(kind=kind)
    if term.kind in (Kind.TEXT, Kind.UNTYPED):
        return applied(kind, lambda words: _read(words, kind, mapping), term)
    if kind is Kind.TEXT or Kind.TIME not in (kind, term.kind):
        return applied(kind, lambda values: values.cast(TYPES[kind]), term)
    if (term.kind, kind) == (Kind.NUMBER, Kind.TIME):
        return applied(kind, lambda numbers: _read(numbers, kind, mapping), term)
    return None


def _read(values: Value, kind: Kind, mapping: InputMapping) -> Value:
    """What cannot be read is missing."""
    if isinstance(values, pa.Scalar):
        return _read(pa.repeat(values, 1), kind, mapping)[0]
    reader = ColumnReader({"": values.to_pylist()})
    if kind is Kind.TIME:
        times, faulty = reader.times("", mapping.time_unit, mapping.date_order), reader.faults
        return pa.array(times, TYPES[kind], mask=np.isin(np.arange(len(times)), list(faulty)))
    numbers = reader.numbers("") if kind is Kind.NUMBER else reader.labels("")
    return pa.array(numbers, from_pandas=True).cast(TYPES[kind])
