"""The demo tells only of alerts that would not have come without a chargeback."""

import msgspec
import pytest

from sdgad_cli.output.chargeback_story import chargeback_story
from sdgad_schemas.messages.alerts import Alert, Reason
from sdgad_schemas.messages.events import Report


def day(number):
    return f"2024-01-{number:02}T09:30:00Z"


def alert(name, on, dst="shop", **changes):
    reason = dict.fromkeys(("value", "usual", "count", "out_of"))
    reason |= {"kind": "reports", "field": "dst", "score_drop": 0.7, "text": "why"} | changes
    return Alert(
        id=name,
        src="ann",
        dst=dst,
        time=day(on),
        score=0.9,
        threshold=0.5,
        flagged=True,
        late=False,
        model="m",
        features={},
        passthrough={},
        schema_version=1,
        reasons=[msgspec.convert(reason, Reason)],
    )


def report(name, on, label=1, dst="shop"):
    return Report(id=name, dst=dst, time=day(1), label=label, labeled_at=day(on))


def test_it_shows_the_chargebacks_that_stood_before_the_terminals_first_such_alert():
    alerts = [alert("elsewhere", 3, dst="bar"), alert("second", 8), alert("first", 6)]
    reports = [
        report("withdrawn", 2),
        report("other", 2, dst="bar"),
        report("stolen", 3),
        report("withdrawn", 4, label=0),
        report("later", 7),
    ]
    assert list(chargeback_story(alerts, reports, fraud={"first", "elsewhere"})) == [
        "2024-01-03 09:30  chargeback  stolen, paid at terminal shop on 2024-01-01 with no alert",
        "2024-01-06 09:30  alert       first at shop scores 0.90, against 0.20 without chargebacks",
        "                              - why",
        "Alerts at shop that only chargebacks brought about: 2. Fraud among them: 1.",
    ]


@pytest.mark.parametrize("changes", [{"score_drop": 0.3}, {"field": "src"}, {"kind": "velocity"}])
def test_an_alert_with_another_cause_makes_no_story(changes):
    (line,) = chargeback_story([alert("one", 6, **changes)], [report("stolen", 3)], fraud=())
    assert line.startswith("No alert")
