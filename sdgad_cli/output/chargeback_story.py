"""How chargebacks led to alerts at one terminal, as the reports and alerts topics tell it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from sdgad_schemas.messages.alerts import Alert
from sdgad_schemas.messages.events import Report

_SHOWN = 3  # chargebacks
_ROW = "{:<16}  {:<10}  {}"


def chargeback_story(
    alerts: Sequence[Alert], reports: Sequence[Report], fraud: Collection[str]
) -> Iterator[str]:
    """Of the terminal with most such alerts. `reports` are in order; `fraud` holds ids."""
    led_to = [alert for alert in alerts if _owes_to_chargebacks(alert)]
    if not led_to:
        yield "No alert of this run depended on a terminal's chargebacks."
        return
    ((terminal, _),) = Counter(alert.dst for alert in led_to).most_common(1)
    there = [alert for alert in led_to if alert.dst == terminal]
    first = min(there, key=lambda alert: alert.time)
    known = {r.id: r for r in reports if r.dst == terminal and str(r.labeled_at) < first.time}
    alerted = {alert.id for alert in alerts}
    for report in [report for report in known.values() if report.label][-_SHOWN:]:
        then = "an alert" if report.id in alerted else "no alert"
        paid = f"{report.id}, paid at terminal {terminal} on {str(report.time)[:10]} with {then}"
        yield _ROW.format(_minute(report.labeled_at), "chargeback", paid)

    reason = first.reasons[0]
    scores = f"{first.score:.2f}, against {first.score - reason.score_drop:.2f} without chargebacks"
    yield _ROW.format(_minute(first.time), "alert", f"{first.id} at {terminal} scores {scores}")
    yield _ROW.format("", "", f"- {reason.text}")
    caught = sum(alert.id in fraud for alert in there)
    yield (
        f"Alerts at {terminal} that only chargebacks brought about: {len(there)}. "
        f"Fraud among them: {caught}."
    )


def _owes_to_chargebacks(alert: Alert) -> bool:
    """Its strongest reason is its payee's reports, and without them it would not be one."""
    return any(
        (reason.kind, reason.field) == ("reports", "dst")
        and alert.score - reason.score_drop < alert.threshold
        for reason in alert.reasons[:1]
    )


def _minute(time: object) -> str:
    return str(time)[:16].replace("T", " ")
