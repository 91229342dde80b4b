"""Policies in the stream: the sequencer chooses one, the state measures and the scorer decides."""

import json
import random
from dataclasses import replace

import msgspec
import pytest

from sdgad_core.events.layout import SECOND, SRC
from sdgad_core.events.windows import Measure, Window
from sdgad_core.state import MemoryGraph
from sdgad_io.kafka.records import KIND_HEADER, ProducerRecord
from sdgad_io.policies.decider import Decider
from sdgad_io.site.served import served_header
from sdgad_io.values import json_records
from sdgad_io.values.columns import to_rows
from sdgad_processors.monitoring.input_problems import traffic_problems
from sdgad_schemas.messages.decisions import Decision
from sdgad_schemas.policy import ACTIONS
from tests.policies import policy, rule, window
from tests.processors.driver import NOW, Driver, payment, payments
from tests.processors.memory_kafka import Crash

CARD = "4111111111110042"
POLICY = policy(
    rule("trusted", "approve"),
    rule("note = 'watch'", shadow=True),
    rule("busy > 40 AND amount > 60", "challenge"),
    rule("spent > 900 AND category = 'fuel'", holdout=0.4),
    rule("cards >= 3 AND card LIKE '4111%'", "review"),
    "score > 0.97",
    lists={"trusted": {"field": "src", "values": ["a1"]}},
    windows={
        "busy": window("dst", "30s"),
        "spent": window("src", "1min", "sum(amount)"),
        "cards": window("src", "10s", "distinct(card)"),
    },
)


def traffic(count=900):
    chance = random.Random(0)
    cards = [CARD, "5500000000000004", "4111111111110007", None]
    return [
        record | {"card": chance.choice(cards), "note": chance.choice(["watch", None, 5])}
        for record in payments(count, chance)
    ]


def backtest(driver, rules, records):
    """By id: the decision, and the rules that matched."""
    site = driver.position.site
    decider = Decider(rules, site.mapping, site.layout)
    columns = json_records.to_columns(records, site.mapping.fields)
    rows, _ = to_rows(columns, site.mapping, site.layout, str)
    batch = MemoryGraph(replace(site.layout, windows=decider.needs)).observe(rows.events)
    found = decider.decide(batch, decider.needs, driver.model.score(batch), 0.9, lambda: rows)
    outcomes = zip(found.actions, decider.names(found.matched), strict=True)
    return {i: (ACTIONS[a], list(names)) for i, (a, names) in zip(rows.ids, outcomes, strict=True)}


def outcomes(messages):
    found = {message["id"]: (message["decision"], message["rules"]) for message in messages}
    assert len(found) == len(messages)
    return found


def quiet(**options):
    """Its model flags nothing."""
    driver = Driver(**options)
    driver.model = driver.model._replace(threshold=2)
    return driver


def attempts(start, stop):
    return [payment(n, NOW - 1000 + n) for n in range(start, stop)]


@pytest.mark.parametrize("crashes", [0, 0.02])
def test_the_stream_decides_as_a_file_does(crashes):
    driver, records, chance = Driver(entities=("card",), batch_size=32), traffic(), random.Random(1)

    def hazard(_):
        if chance.random() < crashes:
            raise Crash

    driver.hazard, version = hazard, driver.policies.push(POLICY)
    driver.produce(*records)
    driver.run(3)
    driver.hazard = lambda _: None
    driver.run(2)
    expected = backtest(driver, POLICY, records)
    assert {name for _, names in expected.values() for name in names} == {
        each.name for each in POLICY.spec.rules
    }
    assert outcomes(driver.scores) == expected
    assert outcomes(driver.alerts) == {i: o for i, o in expected.items() if o[0] != "approve"}
    assert outcomes(driver.decisions) == {i: o for i, o in expected.items() if o[1]}
    assert {m["policy"] for m in driver.scores + driver.alerts + driver.decisions} == {version}
    assert not any(decision["served"] for decision in driver.decisions)
    held = [decision for decision in driver.decisions if decision["held_from"]]
    assert {(d["held_from"], d["holdout"]) for d in held} == {("decline", 0.4)}
    assert CARD not in json.dumps(driver.alerts + driver.decisions)


def test_frames_carry_an_entity_in_full_only_for_a_rule_that_reads_it():
    def carried(rules):
        driver = Driver(entities=("card",))
        driver.policies.push(rules)
        driver.produce(*traffic(50))
        driver.run(0.2)
        return any(CARD.encode() in r.value for r in driver.kafka.records(driver.topics.frames))

    assert carried(policy("card LIKE '4%'"))
    assert not carried(policy("stolen", lists={"stolen": {"field": "card", "values": [CARD]}}))


def test_without_a_policy_a_flagged_event_is_reviewed_and_nothing_is_recorded():
    driver = Driver()
    driver.produce(*traffic(100))
    driver.run(0.2)
    assert {(s["flagged"], s["decision"], s["policy"]) for s in driver.scores} == {
        (True, "review", None),
        (False, "approve", None),
    }
    assert not driver.decisions


def test_a_policy_takes_effect_at_one_batch_even_behind_a_backlog():
    driver = quiet(batch_size=8)
    driver.down = {("scorer", 1), ("neighborhoods", 2)}
    first = driver.policies.push(policy("amount > 1"))
    driver.produce(*attempts(0, 40))
    driver.run(0.2)
    second = driver.policies.push(policy("tries > 1", windows={"tries": window("src", "1h")}))
    driver.produce(*attempts(40, 80))
    driver.run(0.2)
    driver.down = set()
    driver.run(0.2)
    decided = sorted(driver.decisions, key=lambda decision: int(decision["id"]))
    assert [decision["policy"] for decision in decided] == [first] * 40 + [second] * 40
    # The new window starts from a history of four, and the newest instant.
    assert [decision["windows"]["tries"] for decision in decided[40:]] == list(range(5, 45))
    ((_, name, until, _),) = driver.position.policy.windows
    assert (name, until) == ("tries", (NOW - 1000 + 39 + 3600) * SECOND)


def test_a_version_that_does_not_fit_leaves_the_one_before_it_and_is_a_problem():
    driver = quiet()
    good, bad = driver.policies.push(policy("amount > 1")), driver.policies.push(policy("fee > 1"))
    driver.produce(*attempts(0, 3))
    driver.run(0.2)
    assert {decision["policy"] for decision in driver.decisions} == {good}
    (problem,) = [p for p in traffic_problems(driver.position, []) if p.cause == "policy_refused"]
    assert f"Policy {bad}, rule 'fee > 1': `when` names 'fee'" in problem.message
    assert problem.message.endswith(f"Policy {good} decides.")


def test_batches_of_a_version_that_is_gone_go_to_the_live_one():
    driver = quiet()
    driver.down, gone = {("scorer", 0), ("scorer", 1)}, driver.policies.push(policy("amount > 1"))
    driver.produce(*attempts(0, 3))
    driver.run(0.2)
    live = driver.policies.push(
        policy("tries > 0", "amount > 2", windows={"tries": window("src", "1h")})
    )
    del driver.policies.stored[gone]
    driver.down = set()
    driver.run(0.2)
    assert [(d["policy"], d["rules"]) for d in driver.decisions] == [(live, ["amount > 2"])] * 3


def test_a_changed_repeat_alerts_only_if_its_decision_is_graver():
    driver = quiet()
    driver.policies.push(policy("amount > 100", rule("amount > 10 OR category = 'x'", "review")))
    for changes in {}, {"category": "x"}, {"amount": 20, "category": "x"}, {"amount": 200}, {}:
        driver.produce(payment(1, NOW - 10, **changes))
        driver.run(0.1)
    assert len(driver.scores) == 5
    assert sorted(alert["decision"] for alert in driver.alerts) == ["decline", "review"]


def serve(driver, record, decision, windows=(), topic_first=False, **fields):
    given = {"score": 0.5, "model": "v0", "threshold": 0.4, "rules": ["r"], "rule": "r"} | fields
    others = {"flagged": True, "reasons": [], "policy": "p0", "served": True, "schema_version": 1}
    answer = Decision(**record | {"time": ""}, decision=decision, **given, **others)
    header = {KIND_HEADER: served_header(answer, windows)}
    if topic_first:
        driver.produce(record | {"amount": 5})
    value = msgspec.json.encode(record | {"amount": 5})
    driver.kafka.append(ProducerRecord(driver.topics.interactions, value, None, 0, header))


def bare(number):
    return {"id": str(number), "src": "alice", "dst": "shop", "time": NOW - 1000 + number}


def test_the_answer_that_was_given_is_the_truth():
    driver = quiet()
    driver.policies.push(policy("id = '2'", "id = '3'"))
    serve(driver, bare(1), "challenge", topic_first=True)
    serve(driver, bare(2), "approve")
    serve(driver, bare(3), "decline", score=None, model=None, threshold=None)
    serve(driver, bare(3), "decline")  # as after a crash
    driver.run(1.2)
    own = {score["id"]: score["score"] for score in driver.scores}
    keys = "id", "decision", "rules", "policy", "served", "score", "model"
    assert sorted([alert[key] for key in keys] for alert in driver.alerts) == [
        ["1", "challenge", ["r"], "p0", True, 0.5, "v0"],
        ["3", "decline", ["r"], "p0", True, own["3"], "v1"],
    ]
    assert not driver.decisions, "serve has recorded them"
    last = (driver.kafka.logs[driver.topics.scorer_positions, r][-2].value for r in range(2))
    assert sum(json.loads(value)["totals"].get("disagreements", 0) for value in last) == 2


def test_the_state_keeps_the_windows_of_a_serve_with_a_policy_of_its_own():
    driver, tries = quiet(), Window(SRC, 3600 * SECOND, Measure.COUNT)
    for number in range(20):
        serve(driver, bare(number), "approve", (tries, Window(9, 1, Measure.COUNT)))
    driver.run(0.2)
    driver.running.clear()
    driver.policies.push(policy("tries > 0", windows={"tries": window("src", "1h")}))
    driver.produce(*attempts(20, 21))
    driver.run(0.2)
    assert [decision["windows"] for decision in driver.decisions] == [{"tries": 20}]
    assert [kept.window for kept in driver.position.policy.windows] == [tries]


@pytest.mark.parametrize("header", [b"served ", b"served [] {", b"served [[0]] []", b"served \xff"])
def test_a_damaged_answer_is_ignored(header):
    driver = quiet()
    driver.policies.push(policy("true"))
    value = json.dumps(payment(1, NOW - 10)).encode()
    driver.kafka.append(
        ProducerRecord(driver.topics.interactions, value, None, 0, {KIND_HEADER: header})
    )
    driver.run(0.2)
    assert [(alert["decision"], alert["served"]) for alert in driver.alerts] == [("decline", False)]
