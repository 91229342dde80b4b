"""`sdgad explain`, for a person."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from sdgad_cli.output.text import aligned, printable
from sdgad_io.archive.explanation import Explanation, Label, Payment, Verdict


def explanation_lines(found: Explanation) -> Iterator[str]:
    standing = found.standing
    yield printable(f"{found.id}: {standing.decision if standing else 'no decision found'}")
    rows = [row for payment in found.payments for row in _payment(payment)]
    rows = rows or [("Payment", "its own record was not found")]
    rows.append(("Labels", "; ".join(map(_label, found.labels)) or "none"))
    for number, verdict in enumerate(found.decisions, 1):
        title = f"Decision {number}" if len(found.decisions) > 1 else "Decision"
        rows += [("", ""), (title, _decision(verdict)), *_grounds(verdict)]
    if not standing:
        rows += [
            ("", ""),
            ("Decision", "none yet (see `sdgad status`), or in what was not searched"),
        ]
    if found.not_searched:
        rows += [("", ""), *_listed("Not searched", found.not_searched)]
    yield ""
    yield from aligned(rows, "<<")


def _payment(payment: Payment) -> Iterator[tuple[str, str]]:
    payee = f" to {payment.dst}" if payment.dst else ""
    yield "Payment", f"from {payment.src}{payee} at {_moment(payment.time)}"
    endings = {name: ending and f"…{ending}" for name, ending in payment.entities.items()}
    fields = {**payment.features, **endings, "declined": payment.declined}
    if given := {name: value for name, value in fields.items() if value is not None}:
        yield "", _pairs(given)


def _label(label: Label) -> str:
    when = f"at {_moment(label.labeled_at)}" if label.labeled_at else "in its own record"
    return f"{'fraud' if label.label else 'honest'} {when}"


def _decision(verdict: Verdict) -> str:
    if verdict.rule:
        cause = f'by the rule "{verdict.rule}"'
    elif verdict.held_from:
        cause = "by a holdout"
    elif verdict.flagged is None:
        cause = "as no other decision is on record" if verdict.decision == "approve" else "as sent"
    elif verdict.score is None:
        cause = "by the fallback, with no score in time"
    elif verdict.decision == "approve":
        cause = "as no rule decided and the model did not flag it"
    else:
        cause = "as the model flagged it" if not verdict.rules or verdict.threshold else "by a rule"
    where = "answered by serve" if verdict.served else "in the stream, not served"
    marks = [where] + ["a repeat"] * verdict.repeat + ["stale"] * verdict.stale
    return f"{verdict.decision}, {cause} ({', '.join(marks)})"


def _grounds(verdict: Verdict) -> Iterator[tuple[str, str]]:
    yield from _listed("Rules matched", verdict.rules)
    if verdict.held_from and verdict.holdout is not None:
        yield (
            "Holdout",
            f"spared a {verdict.held_from}, with a chance of {100 * verdict.holdout:g}%",
        )
    if verdict.windows:
        yield "Windows", _pairs(verdict.windows)
    if verdict.score is not None:
        threshold = (
            "" if verdict.threshold is None else f"; the threshold is {verdict.threshold:.4f}"
        )
        yield "Score", f"{verdict.score:.4f}, {'' if verdict.flagged else 'not '}flagged{threshold}"
    yield from _listed("Reasons", [str(reason.get("text")) for reason in verdict.reasons])
    for title, version in ("Model", verdict.model), ("Policy", verdict.policy):
        if version:
            yield title, version


def _listed(title: str, items: list[str]) -> Iterator[tuple[str, str]]:
    return ((title * (not place), item) for place, item in enumerate(items))


def _pairs(fields: Mapping[str, object]) -> str:
    def spelt(value: object) -> object:
        return (
            f"{value:.12g}" if isinstance(value, float) else "missing" if value is None else value
        )

    return " ".join(f"{name}={spelt(value)}" for name, value in fields.items())


def _moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"
