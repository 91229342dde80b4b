import json
import shutil
from pathlib import Path

import pytest

from sdgad_core.bundle.manifest import read_manifest
from tests.cli.workbench import QUICKLY, read_rows, refusal, run, scores_in, write_rows

VALIDATION = slice(2100, 2550)


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree("model", tmp_path / "copy")


def flags_under(model):
    run(f"score payments.csv --model {model} --out moved.csv")
    assert scores_in("moved.csv") == scores_in("scores.csv")
    return [row["flagged"] == "true" for row in read_rows("moved.csv")]


def test_a_budget_moves_the_flags_and_no_score(copy):
    result = run(f"threshold --model {copy} --alert-rate 0.1")
    assert sum(flags_under(copy)[VALIDATION]) == 45
    assert read_manifest(copy).version in result.stdout
    assert read_manifest(copy).version != read_manifest(Path("model")).version


def test_a_wanted_precision_is_met_on_the_validation_part(copy):
    run(f"threshold --model {copy} --precision 0.02")
    labels = [int(row["label"]) for row in read_rows("payments.csv")[VALIDATION]]
    flagged = flags_under(copy)[VALIDATION]
    precision = sum(map(min, flagged, labels)) / sum(flagged)
    assert read_manifest(copy).metrics["precision"] == pytest.approx(precision)
    assert precision >= 0.02


def test_a_value_is_taken_as_it_is_and_best_f1_leads_back(copy):
    run(f"threshold --model {copy} --value 0.125")
    figures = json.loads(run(f"evaluate payments.csv --model {copy} --json").stdout)
    assert figures["threshold"] == 0.125
    run(f"threshold --model {copy} --best-f1")
    assert read_manifest(copy) == read_manifest(Path("model"))


def test_without_a_choice_it_shows_options_and_changes_nothing(copy, monkeypatch):
    monkeypatch.setenv("SDGAD_ALERT_RATE", "0.5")
    lines = run(f"threshold --model {copy}").stdout.splitlines()
    assert read_manifest(copy) == read_manifest(Path("model"))
    (row,) = (line.split() for line in lines if line.startswith("--alert-rate 0.02 "))
    run(f"threshold --model {copy} --alert-rate 0.02")
    assert row[2:4] == [f"{read_manifest(copy).threshold:.4f}", "2.00%"]


def test_train_takes_a_budget(trained):
    run(f"train payments.csv --out models/budget {QUICKLY} --alert-rate 0.04")
    assert read_manifest(Path("models/budget")).metrics["alerts"] == 18


def test_a_precision_out_of_reach_is_said_and_costs_no_model(trained):
    rows = read_rows("payments.csv")
    # Each anomaly has a normal twin, so no threshold can pass a precision of a half.
    twins = [row | {"id": f"{row['id']}b", "label": "0"} for row in rows if row["label"] == "1"]
    write_rows("twins.csv", rows + twins)
    result = run(f"train twins.csv --out models/twins {QUICKLY} --precision 0.9")
    assert "precision of 90% is out of reach" in result.stdout
    before = read_manifest(Path("models/twins"))
    assert before.threshold_rule == "best_f1"
    assert "the highest is 0." in refusal("threshold --model models/twins --precision 0.9")
    assert read_manifest(Path("models/twins")) == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("threshold --model model --precision 80", "--precision cannot be '80'"),
        ("threshold --model model --alert-rate 1%", "such as 0.002"),
        ("threshold --model model --alert-rate nan", "--alert-rate cannot be"),
        ("threshold --model model --value nan", "from 0 to 1"),
        ("threshold --model model --value 0 --best-f1", "Give one"),
        ("threshold --model gone", "no such directory"),
        ("train payments.csv --out new --precision 0.5 --alert-rate 0.1", "Give one"),
    ],
)
def test_a_mistake_gives_one_message(trained, command, cause):
    assert cause in refusal(command)
