"""SQL text to a `Term`. Every name and type is checked here, so that running it cannot fail."""

import logging
from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import isfinite
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from sdgad_io.expressions.functions import FUNCTIONS, NUMBER, PARTS, TEXT, TIME, TRUTH, Function
from sdgad_io.expressions.terms import TYPES, BadExpression, Kind, Term, applied, cast
from sdgad_schemas.settings.mapping import InputMapping

MAX_CHARACTERS = 10_000
_MAX_DEPTH = 100
_DIALECT = "duckdb"
_COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "equal",
    exp.NEQ: "not_equal",
    exp.LT: "less",
    exp.LTE: "less_equal",
    exp.GT: "greater",
    exp.GTE: "greater_equal",
}
_CHOICES: dict[type[exp.Expr], str] = {
    exp.Coalesce: "coalesce",
    exp.Least: "min_element_wise",
    exp.Greatest: "max_element_wise",
}

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # what it warns of is refused here


def parse(text: str) -> exp.Expr:
    if len(text) > MAX_CHARACTERS:
        raise BadExpression(f"is longer than {MAX_CHARACTERS:,} characters. Use a list")
    try:
        trees = [tree for tree in sqlglot.parse(text, read=_DIALECT) if tree]
    except sqlglot.ParseError as error:
        near = "".join(f", near {found['highlight']!r}" for found in error.errors[:1])
        raise BadExpression(f"is not valid SQL{near}") from None
    except sqlglot.TokenError:
        raise BadExpression("is not valid SQL: a quote or a comment does not end") from None
    except Exception:  # noqa: BLE001 (the parser trips over some functions' wrong arguments)
        raise BadExpression("is not valid SQL") from None
    if len(trees) != 1:
        raise BadExpression("is more than one expression" if trees else "is empty")
    if max(node.depth for node in trees[0].walk()) > _MAX_DEPTH:
        raise BadExpression(f"is nested, or chained, more than {_MAX_DEPTH} deep")
    return trees[0]


def names_in(tree: exp.Expr) -> list[str]:
    return [_name(column) for column in tree.find_all(exp.Column)]


class Compiler:
    """`look_up` gives the term that a name stands for, or raises `BadExpression`."""

    def __init__(self, look_up: Callable[[str], Term], mapping: InputMapping) -> None:
        self._look_up = look_up
        self._mapping = mapping

    def compile(self, tree: exp.Expr, kind: Kind) -> Term:
        return self._as(kind, tree, self._term(tree))

    def _term(self, node: exp.Expr) -> Term:
        match node:
            case exp.Column():
                return self._look_up(_name(node))
            case exp.Paren():
                return self._term(node.this)
            case exp.Null():
                return Term.of(Kind.NULL, None)
            case exp.Boolean():
                return Term.of(TRUTH, node.this)
            case exp.Literal() if node.is_string:
                return Term.of(TEXT, node.this)
            case exp.Literal() if isfinite(number := _number(node.this)):
                return Term.of(NUMBER, number)
            case exp.Between() if not node.args.get("symmetric"):
                low = self._compared("greater_equal", node.this, node.args["low"])
                high = self._compared("less_equal", node.this, node.args["high"])
                return applied(TRUTH, "and_kleene", low, high)
            case exp.In() if node.expressions:
                return self._among(node.this, node.expressions)
            case exp.Is() | exp.NullSafeEQ() | exp.NullSafeNEQ():
                same = self._same(node.this, node.expression)
                return _negated(same, isinstance(node, exp.NullSafeNEQ) or node.args.get("negate"))
            case exp.Case() | exp.If():
                return self._case(node)
            case exp.Nullif():
                term, equal = self._term(node.this), self._same(node.this, node.expression)
                return applied(term.kind, "if_else", equal, Term.of(term.kind, None), term)
            case exp.Cast():
                return self._cast(node)
            case exp.Extract() if node.name.lower() in PARTS:
                return self._term(PARTS[node.name.lower()](this=node.expression))
            case exp.Concat():
                parts = (self._converted(TEXT, part) for part in node.expressions)
                join = partial(pc.binary_join_element_wise, null_handling="replace")
                return applied(TEXT, join, *parts, Term.of(TEXT, ""))
        if kernel := _COMPARISONS.get(type(node)):
            return self._compared(kernel, node.this, node.expression)
        if kernel := _CHOICES.get(type(node)):
            terms = self._alike([node.this, *node.expressions])
            return self._tried(node, terms[0].kind, kernel, terms)
        if function := FUNCTIONS.get(type(node)):
            return _negated(self._called(node, function), node.args.get("negate"))
        if isinstance(node, exp.Alias):
            raise BadExpression(f"lacks an operator before {node.alias!r}")
        raise _unsupported(node)

    def _called(self, node: exp.Expr, function: Function) -> Term:
        given = {key: value for key, value in node.args.items() if not isinstance(value, bool)}
        given = {key: value for key, value in given.items() if value}
        if (
            not function.arguments.keys()
            <= given.keys()
            <= {*function.arguments, *function.constants}
        ):
            raise _unsupported(node)
        terms = [self.compile(given[key], kind) for key, kind in function.arguments.items()]
        constants = []
        for key, kind in function.constants.items():
            if key in given:
                constant = self.compile(given[key], kind).constant
                if constant is None or not constant.is_valid:
                    raise BadExpression(f"needs a constant in place of {_sql(given[key])}")
                constants.append(constant.as_py())
        run: Any = function.run
        bound = (lambda values: run(values, *constants)) if function.constants else run
        return self._tried(node, function.returns, bound, terms)

    def _tried(self, node: exp.Expr, kind: Kind, run: Any, terms: Sequence[Term]) -> Term:
        """A trial on one row finds a bad pattern, and a kernel that lacks these types."""
        samples = {NUMBER: 1, TRUTH: True, TIME: 0, Kind.NULL: None}
        try:
            applied(kind, run, *(Term.of(t.kind, samples.get(t.kind, "a")) for t in terms))
            return applied(kind, run, *terms)
        except (pa.ArrowException, TypeError, OverflowError, ValueError) as error:
            reason = f": {error}" if isinstance(error, pa.ArrowInvalid) else ""
            raise BadExpression(f"cannot work out {_sql(node)}{reason}") from None

    def _compared(self, kernel: str, *nodes: exp.Expr) -> Term:
        ordered = kernel not in ("equal", "not_equal")
        return applied(TRUTH, kernel, *self._comparable(nodes, NUMBER if ordered else TEXT))

    def _among(self, node: exp.Expr, choices: list[exp.Expr]) -> Term:
        term, *terms = self._comparable([node, *choices], TEXT)
        if not all(each.constant is not None and each.constant.is_valid for each in terms):
            if len(terms) > _MAX_DEPTH:
                raise BadExpression(f"has over {_MAX_DEPTH} choices that are not constants")
            equals = (applied(TRUTH, "equal", term, each) for each in terms)
            return reduce(partial(applied, TRUTH, "or_kleene"), equals)
        options = pc.SetLookupOptions(pa.array([each.constant for each in terms], TYPES[term.kind]))
        found = applied(TRUTH, partial(pc.is_in, options=options), term)
        known = applied(TRUTH, "is_valid", term)
        return applied(TRUTH, "if_else", known, found, Term.of(TRUTH, None))

    def _same(self, *nodes: exp.Expr) -> Term:
        """Equality in which a missing value equals only another."""
        terms = self._comparable(nodes, TEXT)
        if isinstance(nodes[1], exp.Null):
            return applied(TRUTH, "is_null", terms[0])
        neither = applied(TRUTH, "and", *(applied(TRUTH, "is_null", term) for term in terms))
        return applied(TRUTH, "coalesce", applied(TRUTH, "equal", *terms), neither)

    def _case(self, node: exp.Case | exp.If) -> Term:
        branches = node.args["ifs"] if isinstance(node, exp.Case) else [node]
        subject = node.this if isinstance(node, exp.Case) else None
        otherwise = node.args.get("default") or node.args.get("false") or exp.Null()
        *results, term = self._alike([*(branch.args["true"] for branch in branches), otherwise])
        conditions = [
            self._compared("equal", subject, b.this) if subject else self.compile(b.this, TRUTH)
            for b in branches
        ]
        return applied(
            term.kind, "case_when", applied(TRUTH, pc.make_struct, *conditions), *results, term
        )

    def _cast(self, node: exp.Cast) -> Term:
        to, types = node.to.this, exp.DataType
        if to in types.INTEGER_TYPES:
            whole = partial(pc.round, round_mode="half_towards_infinity")
            return applied(NUMBER, whole, self._converted(NUMBER, node.this))
        if to == exp.DType.DATE:
            midnight = partial(pc.floor_temporal, unit="day")
            return applied(TIME, midnight, self._converted(TIME, node.this))
        for kind, names in (
            (NUMBER, types.REAL_TYPES),
            (TEXT, types.TEXT_TYPES),
            (TRUTH, {exp.DType.BOOLEAN}),
            (TIME, types.TEMPORAL_TYPES - {exp.DType.TIME, exp.DType.TIMETZ}),
        ):
            if to in names:
                return self._converted(kind, node.this)
        raise _unsupported(node)

    def _comparable(self, nodes: Sequence[exp.Expr], otherwise: Kind) -> list[Term]:
        terms = self._alike(nodes, otherwise)
        least, node = min(zip((t.exact_to for t in terms), nodes, strict=True), key=lambda p: p[0])
        for term in terms:
            if term.kind is NUMBER and term.constant and (term.constant.as_py() or 0) > least:
                raise BadExpression(
                    f"compares {_sql(node)} with {term.constant.as_py():g}, but it counts only "
                    f"up to {least:g}"
                )
        return terms

    def _alike(self, nodes: Sequence[exp.Expr], otherwise: Kind = Kind.UNTYPED) -> list[Term]:
        """As one type: the time's if one is a time, and else that of the first that has any."""
        terms = list(map(self._term, nodes))
        kinds = [term.kind for term in terms if term.kind not in (Kind.UNTYPED, Kind.NULL)]
        kind = TIME if TIME in kinds else next(iter(kinds), otherwise)
        return [self._as(kind, node, term) for node, term in zip(nodes, terms, strict=True)]

    def _as(self, kind: Kind, node: exp.Expr, term: Term) -> Term:
        """Only a value without a type of its own, or a time's spelling, is cast unasked."""
        spelt = kind is TIME and term.constant is not None
        if term.kind in (kind, Kind.UNTYPED, Kind.NULL) or spelt:
            return self._converted(kind, node, term)
        hint = ". Put it in single quotes" if kind is TEXT and isinstance(node, exp.Literal) else ""
        raise BadExpression(f"needs {kind.value} where {_sql(node)} is {term.kind.value}{hint}")

    def _converted(self, kind: Kind, node: exp.Expr, term: Term | None = None) -> Term:
        term = term or self._term(node)
        result = cast(term, kind, self._mapping)
        given = term.constant is not None and term.constant.is_valid
        if result is None or (
            given and result.constant is not None and not result.constant.is_valid
        ):
            raise BadExpression(f"cannot read {_sql(node)} as {kind.value}")
        return result


def _negated(term: Term, negate: object) -> Term:
    return applied(TRUTH, "invert", term) if negate else term


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise BadExpression(f"has {text!r}, which is no number") from None


def _name(column: exp.Column) -> str:
    return ".".join(part.name for part in column.parts)


def _sql(node: exp.Expr) -> str:
    text = node.sql(_DIALECT, unsupported_level=sqlglot.ErrorLevel.IGNORE)
    return f"`{text if len(text) <= 60 else text[:57] + '...'}`"


def _unsupported(node: exp.Expr) -> BadExpression:
    return BadExpression(f"uses {_sql(node)}, which is not supported")
