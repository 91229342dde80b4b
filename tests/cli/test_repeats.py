"""A file with repeats gives what the clean one does."""

import json

import pytest

from tests.cli.workbench import QUICKLY, read_rows, run, scores_in, write_rows

pytestmark = pytest.mark.usefixtures("trained")


@pytest.fixture
def copies(trained):
    """Every fifth payment comes again 2 s later, at the end of messy.csv."""
    rows = read_rows("payments.csv")
    again = [row | {"time": float(row["time"]) + 2} for row in rows[::5]]
    write_rows("messy.csv", rows + again)
    return len(again)


def test_each_row_has_its_payments_score(copies):
    run("score messy.csv --model model --out messy-scores.csv --batch-size 7")
    clean = scores_in("scores.csv")
    assert scores_in("messy-scores.csv") == pytest.approx(clean + clean[::5], abs=1e-6)


def test_a_changed_copy_is_scored_as_if_it_were_the_only_one():
    *rows, last = read_rows("payments.csv")
    capture, settlement = (
        last | {"amount": "9999", "time": float(last["time"]) + after} for after in (60, 120)
    )
    write_rows("copies.csv", [settlement, *rows, last, capture])
    write_rows("alone.csv", [*rows, capture])
    for name in "copies", "alone":
        run(f"score {name}.csv --model model --out {name}-scores.csv")
    settled, *_, authorised, captured = scores_in("copies-scores.csv")
    assert authorised == pytest.approx(scores_in("scores.csv")[-1], abs=1e-6)
    assert settled == captured == pytest.approx(scores_in("alone-scores.csv")[-1], abs=1e-5)
    assert abs(captured - authorised) > 1e-3


def test_training_and_evaluation_count_a_payment_once(copies):
    run(f"train payments.csv --out of-clean {QUICKLY}")
    result = run(f"train messy.csv --out of-messy {QUICKLY}")
    assert f"Repeats: {copies} are left out" in result.output
    clean, messy = (
        json.loads(run(f"evaluate {name}.csv --model of-{model} --json").stdout)
        for name, model in (("payments", "clean"), ("messy", "messy"))
    )
    assert messy == clean


def test_injection_does_not_turn_repeats_into_payments(copies):
    for name in "payments", "messy":
        run(f"inject {name}.csv --out injected-{name}.csv --numeric amount")
    assert len(read_rows("injected-messy.csv")) == len(read_rows("injected-payments.csv"))
