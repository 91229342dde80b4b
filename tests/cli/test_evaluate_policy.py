"""`evaluate --policy` gives the sums of what `score --policy` decides for the test part's rows."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from rich.cells import cell_len

from sdgad_io.datasets import source
from sdgad_schemas.policy import ACTIONS, MAX_RULES
from sdgad_train.evaluation import backtest
from tests.cli.workbench import read_rows, refusal, run, write_rows
from tests.policies import rule, window
from tests.train.report.test_report import Page

TESTED = 1200
FIELDS = "--model ruled-model --entities card --passthrough channel --label-delay 1h"
TABLES = {
    "holdout_key": "fixed, so that dropping a rule draws nobody anew",
    "lists": {"blocked": {"field": "card", "values": ["c1", "c2"]}},
    "windows": {
        "uses": window("card", "2d"),
        "spent": window("card", "30d", "sum(amount)"),  # far past the history
        "reported": window("card", "7d", "reports"),
    },
}
RULES = [
    rule("amount > 100", "review", "large", shadow=True, holdout=0.3),
    rule("channel = 'branch'", "approve", "branch"),
    rule("blocked OR score > 0.5", "decline", "risky", holdout=0.4),
    rule("uses >= 3 AND channel = 'web'", "challenge", "busy", holdout=0.3),
    rule("category = 'transfer'", "approve", "transfers", shadow=True),
    rule("reported >= 1", "review", "reported"),
    rule("spent > 1000", "decline", "spender"),
    rule("amount > 1e9", "decline", "never"),
]


@pytest.fixture
def rows(trained, monkeypatch):
    """In time order. ruled.csv has them shuffled, with repeats. Some lack a label or an amount."""
    monkeypatch.setattr(source, "CHUNK", 700)  # the test part begins inside one, and spans three
    shutil.copytree("model", "ruled-model", dirs_exist_ok=True)
    run("threshold --model ruled-model --value 0.2")  # scores are few there, so none is a near tie
    random, rows = np.random.default_rng(0), read_rows("payments.csv")
    for place, row in enumerate(rows):
        row["time"] = int(row["time"]) + place  # no ties, so the newest rows are the test part
        row["card"] = f"c{random.integers(30)}" if place % 9 else ""
        row["channel"] = random.choice(["web", "app", "branch", ""])
        row["label"] = random.choice([row["label"], "", "1"], p=[0.85, 0.1, 0.05])
        row["amount"] = random.choice([row["amount"], "", "-70"], p=[0.9, 0.05, 0.05])
    repeats = [row | {"time": row["time"] + 2} for row in rows[::5]]
    repeats += [row | {"time": row["time"] + 5, "amount": 9999} for row in rows[::7]]
    every = [*rows, *repeats]
    order = random.permutation(len(every))
    write_rows("ruled.csv", [every[place] for place in order])
    for row, place in zip(rows, order.argsort(), strict=False):
        row["place"] = place
    return rows


def evaluate(rules, flags="", tables=TABLES):
    Path("rules.toml").write_text(tomli_w.dumps({"rules": rules, **tables}), "utf-8")
    return run(
        f"evaluate ruled.csv {FIELDS} --split 0.4,0.2,0.4 --policy rules.toml {flags}"
    ).stdout


def decided(rows, rules):
    """The test part's rows, with what `score` writes of them."""
    Path("scored.toml").write_text(tomli_w.dumps({"rules": rules, **TABLES}))
    run(f"score ruled.csv {FIELDS} --policy scored.toml --out decided.csv")
    scored = read_rows("decided.csv")
    return [row | scored[row["place"]] for row in rows[-TESTED:]]


def is_stopped(row):
    return row["decision"] != "approve"


def is_flagged(row):
    return row["flagged"].lower() in ("1", "true")


def assert_tally(found, rows):
    """Amounts differ, so sums that agree to the cent are of the same rows."""
    rows = list(rows)
    assert found["events"] == len(rows)
    for name, label in ("fraud", "1"), ("honest", "0"), ("unlabelled", ""):
        amounts = [max(float(row["amount"] or 0), 0) for row in rows if row["label"] == label]
        assert found[name] == len(amounts)
        assert found[f"{name}_money"] == pytest.approx(sum(amounts), abs=1e-4)
    labelled = found["fraud"] + found["honest"]
    assert found["precision"] == (found["fraud"] / labelled if labelled else None)


def test_decisions_and_matches_are_those_of_score(rows):
    figures, tested = json.loads(evaluate(RULES, "--json")), decided(rows, RULES)
    found = figures["policy"]
    assert_tally(found["total"], tested)
    assert_tally(found["stopped"], filter(is_stopped, tested))
    for action in ACTIONS:
        assert found["decisions"][action]["events"]
        assert_tally(found["decisions"][action], (r for r in tested if r["decision"] == action))
    for result, given in zip(found["rules"], RULES, strict=True):
        matched = [row for row in tested if given["name"] in row["rules"].split(";")]
        assert result.items() >= given.items()
        assert bool(matched) == (given["name"] != "never")
        assert_tally(result["matched"], matched)

    assert_tally(found["model_alone"]["review"], filter(is_flagged, tested))
    assert_tally(found["model_alone"]["approve"], (r for r in tested if not is_flagged(r)))
    assert_tally(found["only_policy"], (r for r in tested if is_stopped(r) > is_flagged(r)))
    assert_tally(found["only_model"], (r for r in tested if is_stopped(r) < is_flagged(r)))
    assert found["model_alone"]["review"]["recall"] == figures["recall"]
    assert found["without_amount"] == sum(row["amount"] in ("", "-70") for row in tested)
    stopping = [result["decided"] for result in found["rules"] if result["then"] != "approve"]
    assert (
        sum(t["events"] for t in [*stopping, found["left_to_model"]]) == found["stopped"]["events"]
    )


def test_only_a_rule_catches_what_changes_without_it_or_once_it_is_live(rows):
    results, today = json.loads(evaluate(RULES, "--json"))["policy"]["rules"], decided(rows, RULES)
    for place, (result, given) in enumerate(zip(results[:-1], RULES, strict=False)):
        before, after = RULES[:place], RULES[place + 1 :]
        if result["shadow"]:
            assert result["decided"]["events"] == result["only"]["events"] == 0
            result = result["if_live"]
            live, gone = decided(rows, [*before, given | {"shadow": False}, *after]), today
        else:
            live, gone = today, decided(rows, before + after)
        stops = given["then"] != "approve"
        pairs = zip(live, gone, strict=True)
        changed = [row for row, other in pairs if is_stopped(row) == stops != is_stopped(other)]
        assert changed
        assert_tally(result["only"], changed)


def test_a_match_is_taken_by_an_earlier_rule_or_held_out_or_decided(rows):
    rules = RULES[1:3]
    _, found = json.loads(evaluate(rules, "--json"))["policy"]["rules"]
    reached = [row for row in decided(rows, rules) if row["rules"] == "risky"]
    assert_tally(found["decided"], filter(is_stopped, reached))
    assert_tally(found["held_out"], (row for row in reached if not is_stopped(row)))
    assert 0 < found["held_out"]["events"] < len(reached) < found["matched"]["events"]


def test_a_policy_adds_one_field_and_no_replay(rows, monkeypatch):
    plain = json.loads(run(f"evaluate ruled.csv {FIELDS} --split 0.4,0.2,0.4 --json").stdout)
    replay, calls = backtest.replay, []
    monkeypatch.setattr(backtest, "replay", lambda *a, **k: calls.append(a) or replay(*a, **k))
    figures = json.loads(evaluate([], "--json"))
    found = figures.pop("policy")
    assert (figures, len(calls)) == (plain, 1)
    assert found["stopped"] == found["left_to_model"] == found["model_alone"]["review"]


def test_the_text_and_the_report_show_the_same_figures(rows):
    found = json.loads(evaluate(RULES, "--json"))["policy"]
    printed, page = evaluate(RULES, "--report ruled.html"), Page(Path("ruled.html").read_text())
    only = found["rules"][1]["only"]
    cells = [f"{n:,}" for n in (only["events"], only["fraud"] + only["honest"], only["fraud"])]
    cells += [f"{only[name]:.2%}" for name in ("precision", "recall")]
    cells += [f"{only[name]:,.2f}" for name in ("fraud_money", "honest_money")]
    assert re.search("only this rule(.*)", printed)[1].split() == cells
    assert page.after("only this rule", 7) == cells
    stopped, frauds = found["stopped"]["fraud"], found["total"]["fraud"]
    for shown in printed, "".join(page.texts):
        assert f"The policy stops {stopped} of {frauds} frauds" in shown
        assert "Money is the sum of 'amount'" in shown
        assert f"counts as 0: {found['without_amount']} of them" in shown
    assert "1. large: review, shadow, holdout 30%" in printed
    assert "8. never: decline, never matches" in printed
    assert page.after("amount > 1e9") == ["never matches"]


def test_many_rules_with_any_names_stay_text_within_100_columns(rows):
    names = ["<script>alert(1)</script>", "詐" * 200, "w" * 200, '"><img src=x> {0} %s']
    names += [f"rule {n}" for n in range(MAX_RULES - len(names))]
    rules = [rule(f"amount > {n} -- </code>\x1b[2J", name=name) for n, name in enumerate(names)]
    write_rows("ruled.csv", [row | {"amount": 10.0 ** (n % 39)} for n, row in enumerate(rows)])
    printed = evaluate(rules, "--report ruled.html")
    assert max(map(cell_len, printed[printed.index("Policy ") :].splitlines())) <= 100
    assert printed.count("詐") == 200
    page = Page(Path("ruled.html").read_text("utf-8"))
    assert set(names) <= set(page.texts)
    assert not {"script", "img"} & {tag for tag, _ in page.tags}
    assert "\x1b" not in page.source + printed


def test_the_money_may_be_another_feature(rows):
    write_rows("ruled.csv", [row | {"fee": 2} for row in rows])
    found = json.loads(evaluate(RULES, "--numeric fee --amount fee --json"))["policy"]
    assert found["amount"] == "fee"
    assert found["stopped"]["fraud_money"] == 2 * found["stopped"]["fraud"] > 0


def test_without_a_numeric_feature_money_is_left_out(trained):
    run("train payments.csv --out bare --steps 1")
    Path("rules.toml").write_text(tomli_w.dumps({"rules": [rule("hour(time) < 12")]}))
    command = "evaluate payments.csv --model bare --split 0.4,0.2,0.4 --policy rules.toml"
    printed = run(f"{command} --json --report bare.html").stdout
    assert json.loads(printed)["policy"]["amount"] is None
    assert "money" not in (printed + run(command).stdout + Path("bare.html").read_text()).lower()


@pytest.mark.parametrize(
    ("when", "flags", "cause"),
    [
        ("amont > 1", "", "rules.toml: rule 'r': `when` names 'amont'"),
        ("amount > 1", "--amount category", "--amount names 'category'"),
    ],
)
def test_a_mistake_is_refused_before_the_file_is_read(trained, when, flags, cause):
    Path("rules.toml").write_text(tomli_w.dumps({"rules": [rule(when, name="r")]}))
    command = "evaluate absent.csv --model model --device cpu --policy rules.toml"
    assert cause in refusal(f"{command} {flags}")
