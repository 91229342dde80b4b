"""Decisions, published as `serve` and the scorer publish them."""

import msgspec

from sdgad_core.events.layout import DAY
from sdgad_io.site.served import served_header
from sdgad_io.values.parsing import iso_time
from sdgad_schemas.messages.decisions import Decision
from tests.io.archive.topics import ALERTS, DECISIONS, OURS


def decision(payment, action, rule=None, **fields):
    usual = {"score": 0.1, "flagged": False, "rules": [rule] if rule else [], "reasons": []}
    usual |= {"model": "m", "policy": "p", "threshold": 0.5, "served": False, "schema_version": 1}
    named = {key: payment[key] for key in ("id", "src", "dst")}
    time = iso_time(round(payment["time"] * DAY))
    return usual | named | {"time": time, "decision": action, "rule": rule} | fields


def serve(topics, payment, action, rule=None, **fields):
    answer = decision(payment, action, rule, served=True, **fields)
    topics.send(OURS, payment, kind=served_header(msgspec.convert(answer, Decision)).decode())
    topics.send(DECISIONS, answer)
    _alert(topics, answer)


def stream(topics, payment, action, rule=None, **fields):
    decided = decision(payment, action, rule, **fields)
    topics.send(OURS, payment)
    topics.send(DECISIONS, *[decided] * bool(decided["rules"]))
    _alert(topics, decided)


def reason(field, text):
    facts = dict.fromkeys(("value", "usual", "count", "out_of"))
    return {"kind": "number", "field": field, "score_drop": 0.3, "text": text, **facts}


def _alert(topics, decided):
    if decided["decision"] != "approve":
        lacks = "windows", "held_from", "holdout"
        topics.send(ALERTS, {key: value for key, value in decided.items() if key not in lacks})
