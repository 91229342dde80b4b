"""`score --policy` and `Model.score(policy=)`, as a user meets them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

import sdgad
from tests.checkout import ROOT
from tests.cli.workbench import read_rows, refusal, run
from tests.policies import rule, window

POLICY = {
    "lists": {"watched": {"field": "category", "values": ["transfer"]}},
    "windows": {"paid": window("src", "2d"), "taken": window("dst", "7d", "sum(amount)")},
    "rules": [
        rule("amount > 100", "review", "large", shadow=True),
        rule("channel = 'branch' OR trusted", "approve", "branch"),
        rule("score > 0.5 OR risk >= 9", "decline", "risky", holdout=0.3),
        rule("paid >= 3", "challenge", "busy"),
        rule("watched AND taken > 50", "review", "watched"),
        rule("score < 0.2", "approve", "low"),  # scores crowd at the threshold, which is below
    ],
}
COPIED = ["channel", "risk", "trusted"]
FLAGS = f"--passthrough {','.join(COPIED)}"


@pytest.fixture
def payments(trained):
    frame = pd.read_csv("payments.csv")
    places = frame.index.to_series()
    return frame.assign(
        channel=(places % 5).map({0: "branch", 1: "web", 2: "app"}),
        risk=(places % 11).where(places % 13 > 0),
        trusted=places % 17 == 0,
    )


def command(policy, file="own.csv", flags=FLAGS, out="decided.csv"):
    Path("own.toml").write_text(tomli_w.dumps(policy))
    return f"score {file} --model model --policy own.toml --out {out} {flags}"


def written():
    return [(row["decision"], row["rules"]) for row in read_rows("decided.csv")]


def decisions(frame, policy=POLICY, flags=FLAGS):
    frame.to_csv("own.csv", index=False)
    run(command(policy, flags=flags))
    return written()


def test_every_format_and_the_api_give_the_same_decisions(payments):
    expected = decisions(payments)
    assert {name for _, names in expected for name in names.split(";") if name} == {
        each["name"] for each in POLICY["rules"]
    }
    payments.to_json("own.jsonl", orient="records", lines=True)
    payments.to_parquet("own.parquet")
    for file in "own.jsonl", "own.parquet":
        run(command(POLICY, file))
        assert written() == expected
    for policy in POLICY, "own.toml", Path("own.toml"):
        found = sdgad.load("model").score(payments, policy=policy, passthrough=COPIED)
        assert list(zip(found["decision"], found["rules"], strict=True)) == expected


def test_neither_the_order_of_rows_nor_the_batch_size_changes_a_decision(payments):
    expected, shuffled = decisions(payments), payments.sample(frac=1, random_state=0)
    found = decisions(shuffled, flags=f"{FLAGS} --batch-size 97")
    assert found == [expected[place] for place in shuffled.index]


def test_an_unchanged_repeat_has_its_payments_decision_and_is_in_no_window(payments):
    expected, again = decisions(payments), payments[::3]
    found = decisions(pd.concat([payments, again.assign(time=again["time"] + 2)]))
    assert found == expected + expected[::3]


def test_a_changed_repeat_is_decided_anew_without_its_first_copy(payments):
    policy = {
        "windows": {"tries": window("src", "10min")},
        "rules": [rule("tries > 0", name="again"), rule("amount > 99", "challenge", "large")],
    }
    policy["rules"].append(rule("true", "approve", "rest"))
    copies = payments.loc[[0] * 4].assign(
        id=["p", "p", "p", "q"],
        amount=[5, 500, 500, 5],
        time=np.arange(4) * 10 + payments["time"][0],
    )
    found = [decision for decision, _ in decisions(copies, policy, "")]
    assert found == ["approve", "challenge", "challenge", "decline"]


def test_a_passthrough_field_must_be_in_the_file_only_if_a_rule_reads_it(payments):
    lacking = payments.drop(columns="channel")
    assert len(decisions(lacking, {"rules": [rule("risk > 5")]})) == len(payments)
    message = refusal(command(POLICY, flags=f"{FLAGS} --device cpu"))
    assert "'channel'" in message
    assert "--passthrough" in message
    with pytest.raises(sdgad.Error, match="'channel'"):
        sdgad.load("model").score(lacking, policy=POLICY, passthrough=COPIED)


def test_a_rules_name_is_no_formula_in_a_spreadsheet(payments):
    policy = {"rules": [rule("true", name="=1+1"), rule("true", name="@SUM(A1)")]}
    assert set(decisions(payments[:5], policy, "")) == {("decline", "'=1+1;'@SUM(A1)")}
    run(command(policy, flags="", out="decided.parquet"))
    assert set(pd.read_parquet("decided.parquet")["rules"]) == {"=1+1;@SUM(A1)"}


def test_the_example_declines_60_attempts_of_a_dollar_from_the_sixth(payments):
    start = payments["time"].max() + 3600
    attempts = payments.loc[[0] * 60].assign(
        id=[f"try{n}" for n in range(60)], amount=1, time=range(start, start + 180, 3)
    )
    pd.concat([payments, attempts]).to_csv("own.csv", index=False)
    run(f"score own.csv --model model --policy {ROOT}/examples/policy.toml --out decided.csv")
    found = written()[-60:]
    assert ["card testing" in names for _, names in found] == [False] * 5 + [True] * 55
    assert {decision for decision, _ in found[5:]} == {"decline"}
