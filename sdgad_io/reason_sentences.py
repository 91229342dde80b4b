"""The causes of a score, as reasons in the user's own names, values and units."""

from collections.abc import Callable, Sequence
from math import isnan
from typing import NamedTuple

from sdgad_core.events.layout import DAY, DST, ENDPOINTS, HOUR, SECOND, SRC, Layout
from sdgad_core.reasons import EVERYONE, Cause, ReasonKind
from sdgad_io.values.rows import Rows, last_four
from sdgad_schemas.messages.alerts import Reason
from sdgad_schemas.settings.mapping import InputMapping

_MINUTE = 60 * SECOND
_UNITS = {"days": DAY, "h": HOUR, "min": _MINUTE, "s": SECOND}
_DIGITS = 5  # a context's means are good to about six
_WHOM = {SRC: "src", DST: "dst", EVERYONE: "everyone"}
_PERIODS = {HOUR: "hour", DAY: "24 hours", 7 * DAY: "7 days"}


class _Node(NamedTuple):
    """An event's payer, payee or entity."""

    name: str
    value: str  # all that may be shown
    called: str  # in a sentence, after "this"


def reasons_for(
    causes: Sequence[Sequence[Cause]], rows: Rows, mapping: InputMapping, layout: Layout
) -> list[list[Reason]]:
    """`causes` has an item for each of `rows`, and `layout` is that of their batch."""
    accounts = mapping.src, mapping.dst

    def node(row: int, role: int) -> _Node:
        if role < ENDPOINTS:
            return _Node(accounts[role], rows.endpoints[row, role], accounts[role])
        name, ending = layout.roles[role], last_four(rows.entities[row])[role - ENDPOINTS]
        return _Node(name, ending, f"{name} ({ending})")

    def word(cause: Cause, row: int) -> Reason:
        match cause.kind:
            case ReasonKind.NUMBER:
                return _number(cause, layout.numeric[cause.place], accounts)
            case ReasonKind.PROFILE:
                return _profile(cause, layout.numeric[cause.place], mapping.dst)
            case ReasonKind.CATEGORY:
                name, value = layout.categorical[cause.place], rows.categories[row, cause.place]
                return _category(cause, name, value or None, mapping.src)
            case ReasonKind.COUNTERPARTY:
                return _counterparty(cause, mapping.dst, rows.endpoints[row, DST], mapping.src)
            case ReasonKind.NEW_PEERS:
                return _run(cause, accounts[cause.place], "with somebody new")
            case ReasonKind.DIRECTION:
                return _run(cause, accounts[cause.place], ("sent", "received")[cause.place])
            case ReasonKind.VELOCITY | ReasonKind.ENTITY_VELOCITY:
                return _velocity(cause, node(row, cause.place))
            case ReasonKind.TIME_OF_DAY:
                return _time_of_day(cause, mapping.time, mapping.src)
            case ReasonKind.NO_PAYEE:
                return _no_payee(cause, mapping.dst, mapping.src)
            case ReasonKind.REPORTS:
                return _reports(cause, node(row, cause.place))
            case ReasonKind.SHARED_ENTITY:
                return _shared_entity(cause, node(row, cause.place))
            case ReasonKind.NEW_ENTITY:
                return _new_entity(cause, node(row, cause.place), mapping.src)

    each = zip(causes, range(len(rows)), strict=True)
    return [[word(cause, row) for cause in found] for found, row in each]


def _number(cause: Cause, name: str, accounts: Sequence[str]) -> Reason:
    value = None if isnan(cause.value) else cause.value
    seen = "missing" if value is None else _figure(value, decimals=2, digits=4)
    if cause.unusual_for != EVERYONE:
        text = f"; this {accounts[cause.unusual_for]}'s usual is {_figure(cause.expected)}"
    elif value is None:
        text = f", as in {_percent(cause.share)} of everyone's events"
    else:
        text = f"; everyone's usual is {_figure(cause.expected)}"
    return _reason(cause, name, f"{name} is {seen}{text}", value, _rounded)


def _profile(cause: Cause, name: str, account: str) -> Reason:
    own, everyones = _figure(cause.value), _figure(cause.usual)
    text = f"this {account}'s usual {name} is {own}; everyone's is {everyones}"
    return _reason(cause, name, text, _rounded(cause.value), _rounded)


def _category(cause: Cause, name: str, value: str | None, account: str) -> Reason:
    text = f"{name} is {value or 'missing'}, "
    if cause.unusual_for != EVERYONE:
        text += f"seen in {cause.times} of this {account}'s last {cause.out_of} events"
    elif isnan(cause.share):
        text += "seldom or never seen in training"
    else:
        text += f"seen in {_percent(cause.share)} of everyone's events"
    if not isnan(cause.risk):
        text += f"; in training it had {_figure(cause.risk, digits=2)} times the average risk"
    return _reason(cause, name, text, value, _rounded, cause.times, cause.out_of)


def _counterparty(cause: Cause, name: str, value: str, account: str) -> Reason:
    text = (
        f"{name} is {value}, seen in none of this {account}'s last {cause.out_of} events; "
        f"only about {_percent(cause.share)} of its events are with somebody new"
    )
    return _reason(cause, name, text, value, _rounded, cause.times, cause.out_of)


def _run(cause: Cause, account: str, what: str) -> Reason:
    some = "all" if cause.times == cause.out_of else cause.times
    before = f"about {cause.usual:.0%}" if cause.usual >= 0.01 else "under 1%"
    text = (
        f"{some} of this {account}'s last {cause.out_of} events were {what}; before that, {before}"
    )
    return _reason(cause, account, text, _rounded(cause.value), _rounded, cause.times, cause.out_of)


def _time_of_day(cause: Cause, name: str, account: str) -> Reason:
    text = f"{name} is {_clock(cause.value)} UTC"
    if cause.unusual_for == EVERYONE:
        text += f", an hour with {_percent(cause.share)} of everyone's events"
    else:
        text += (
            f"; this {account}'s usual is about {_clock(cause.usual)}, and {cause.times} of its "
            f"last {cause.out_of} events came within 2 h of this time"
        )
    return _reason(cause, name, text, _clock(cause.value), _clock, cause.times, cause.out_of)


def _velocity(cause: Cause, node: _Node) -> Reason:
    span = _duration(cause.value * cause.times)
    if cause.times == 1:
        recent = f"this {node.called}'s last event was {span} earlier"
    else:
        recent = f"this {node.called} had {cause.times} events in the last {span}"
    before = "none" if isnan(cause.usual) else f"one every {_duration(cause.usual)}"
    text = f"{recent}; before that, {before}"
    return _reason(cause, node.name, text, _seconds(cause.value), _seconds, cause.times)


def _no_payee(cause: Cause, name: str, account: str) -> Reason:
    text = (
        f"this {account} paid with no {name}, "
        f"as in {cause.times} of its last {cause.out_of} payments"
    )
    return _reason(cause, name, text, None, _rounded, cause.times, cause.out_of)


def _reports(cause: Cause, node: _Node) -> Reason:
    text = f"this {node.called} had {_counted(cause.times, 'fraud', cause.at_least)} reported"
    if isnan(cause.period):
        which = ", on" if cause.times == 1 else " in all, the latest on"
        text += f"{which} a payment {_duration(cause.value)} earlier"
    else:
        text += f" in the last {_PERIODS[int(cause.period)]}"
        if cause.out_of > cause.times:
            text += f", and {cause.out_of:,} in all"
    return _reason(cause, node.name, text, node.value, _rounded, cause.times)


def _shared_entity(cause: Cause, node: _Node) -> Reason:
    out_of = cause.out_of if isnan(cause.period) else None
    when = f"its last {out_of} events" if out_of else f"the last {_PERIODS[int(cause.period)]}"
    accounts = _counted(cause.times, "account", cause.at_least)
    text = f"this {node.called} paid for {accounts} in {when}"
    return _reason(cause, node.name, text, node.value, _rounded, cause.times, out_of)


def _new_entity(cause: Cause, node: _Node, account: str) -> Reason:
    if not cause.out_of:
        text = "is new"
    elif cause.times:
        text = f"was first seen {_duration(cause.period)} earlier"
    elif cause.at_least:  # the payer may have used it before those
        text = f"paid only for other accounts in its last {_counted(cause.out_of, 'event')}"
    else:
        text = f"is new to this {account}, after {_counted(cause.out_of, 'payment')} for others"
    text = f"this {node.called} {text}"
    return _reason(cause, node.name, text, node.value, _rounded, cause.times, cause.out_of)


def _reason(
    cause: Cause,
    field: str,
    text: str,
    value: float | str | None,
    in_units: Callable[[float], float | str | None],
    count: int | None = None,
    out_of: int | None = None,
) -> Reason:
    return Reason(
        kind=cause.kind.value,
        field=field,
        value=value,
        usual=in_units(cause.usual),
        count=count,
        out_of=out_of,
        period=None if isnan(cause.period) else cause.period / SECOND,
        at_least=cause.at_least,
        unusual_for=_WHOM.get(cause.unusual_for, "entity"),
        expected=in_units(cause.expected),
        score_drop=float(f"{cause.drop:.3g}"),
        text=text,
    )


def _counted(count: int, thing: str, at_least: bool = False) -> str:
    return f"{'at least ' * at_least}{count:,} {thing}{'s' * (count != 1)}"


def _percent(share: float) -> str:
    return "under 0.1%" if share < 0.001 else f"{_figure(100 * share, digits=2)}%"


def _clock(microseconds: float) -> str | None:
    if isnan(microseconds):
        return None
    return "{:02}:{:02}".format(*divmod(int(microseconds) // _MINUTE, 60))


def _seconds(microseconds: float) -> float | None:
    return _rounded(microseconds / SECOND)


def _figure(number: float, decimals: int = 0, digits: int = 3) -> str:
    """To so many decimals or so many significant digits, whichever shows more."""
    large = abs(number) >= 10 ** (digits - decimals - 1)
    rounded = round(number, decimals) if large else float(f"{number:.{digits}g}")
    return f"{rounded + 0.0:,.15g}"


def _duration(microseconds: float) -> str:
    for name, unit in _UNITS.items():
        if microseconds >= 2 * unit:
            return f"{microseconds / unit:,.0f} {name}"
    return f"{microseconds / SECOND:.2g} s"


def _rounded(number: float) -> float | None:
    return None if isnan(number) else float(f"{number:.{_DIGITS}g}")
