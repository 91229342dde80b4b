import json
from pathlib import Path

import pytest

from sdgad_core.bundle.manifest import read_manifest
from tests.cli.workbench import follow, read_rows, refusal, run, without, write_rows


@pytest.fixture(autouse=True)
def apart(trained):
    """bare.csv has no labels, and chargebacks.csv lists its fraud and two ids more."""
    rows = read_rows("payments.csv")
    write_rows("bare.csv", without("label", rows))
    ids = [row["id"] for row in rows if row["label"] == "1"]
    write_rows("chargebacks.csv", [{"id": event} for event in [*ids, "gone", "lost"]])
    return rows


def test_a_list_with_maturity_trains_the_model_that_a_label_column_does(trained):
    flags = "--numeric amount --categorical category --steps 100"
    result = run(f"train bare.csv --labels chargebacks.csv --maturity 0 --out models/list {flags}")
    assert read_manifest(Path("models/list")) == read_manifest(Path("model"))
    assert "found, 2 not found" in result.stdout
    assert follow(result).stdout.endswith(follow(trained).stdout)


def test_young_events_without_a_label_stay_out_of_the_metrics(apart):
    cut = int(apart[-1]["time"]) - 36 * 3600
    young = [row for row in apart if int(row["time"]) > cut and row["label"] == "0"]
    flags = "--model model --labels chargebacks.csv --maturity 1.5d"
    figures = json.loads(run(f"evaluate bare.csv {flags} --json").stdout)
    assert 0 < len(young) == figures["labels"]["unknown"] == 450 - figures["labelled"]
    assert figures["positives"] == sum(row["label"] == "1" for row in apart[-450:])
    assert figures["labels"]["not_found"] == 2
    assert "precision are too high" in run(f"evaluate bare.csv {flags}").stdout


def test_figures_beside_declined_payments_say_what_they_are_of(apart):
    write_rows("stopped.csv", [row | {"blocked": n % 50 == 0} for n, row in enumerate(apart)])
    flags = "--labels chargebacks.csv --maturity 0 --declined blocked"
    write_rows("bare.csv", without("label", read_rows("stopped.csv")))
    assert "figures are estimates" in run(f"train bare.csv {flags} --steps 5 --out models/d").stdout
    said = run(f"evaluate bare.csv --model model {flags} --report stopped.html").stdout
    for text in said, Path("stopped.html").read_text():
        assert "of the payments that were let through" in text


def test_a_named_label_may_be_in_the_list_alone(apart):
    write_rows("verdicts.csv", [{"id": row["id"], "fraud": row["label"]} for row in apart])
    listed = run("evaluate bare.csv --model model --labels verdicts.csv --label fraud").stdout
    assert listed.endswith(run("evaluate payments.csv --model model").stdout)


def test_json_says_on_standard_error_that_a_lists_verdicts_went_unread(apart):
    write_rows("verdicts.csv", [{"id": row["id"], "fraud": row["label"]} for row in apart[-50:]])
    command = "evaluate payments.csv --model model --labels verdicts.csv --json"
    result = run(command)
    assert "the list has no label column" in result.stderr
    assert json.loads(result.stdout)["labels"]["listed"] == 50
    assert not run(f"{command} --label-fields label=fraud").stderr


def test_row_numbers_are_never_joined(apart):
    write_rows("numbered.csv", without("id", apart))
    write_rows("numbers.csv", [{"id": 5}])
    assert "no column 'id' (--id)" in refusal("train numbered.csv --labels numbers.csv --out new")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--labels gone.csv", "Cannot read gone.csv"),
        ("--labels chargebacks.csv", "as old as --maturity"),
        ("--labels chargebacks.csv --maturity 900d", "as old as --maturity"),
        ("--labels chargebacks.csv --label fraud", "no column 'fraud' (--label)"),
        ("--labels chargebacks.csv --id src", "No id in chargebacks.csv is an event's"),
        ("--labels chargebacks.csv --label-fields label=won", "no column 'won'"),
        ("--labels chargebacks.csv --label-fields key=id", "found 'key'"),
        ("--labels chargebacks.csv --maturity 30", "a number and a unit"),
        ("--labels chargebacks.csv --maturity 3m", "a number and a unit"),
    ],
)
def test_a_mistake_gives_one_message(flags, cause):
    assert cause in refusal(f"evaluate bare.csv --model model {flags}")
