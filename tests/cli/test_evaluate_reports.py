"""`evaluate` where only reports can tell fraud, with cards, and with some payees missing."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from tests.cli.workbench import run, write_rows

EVENTS, TESTED = 6000, 2400


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """In each five days of 30, all payments at three other terminals are fraud, as is some cash."""
    random = np.random.default_rng(0)
    rows = []
    for n, (payer, terminal) in enumerate(random.integers(0, [2000, 40], (EVENTS, 2))):
        cash = n % 100 == 0
        fraud = cash or terminal // 3 == n // 1000
        row = {"id": f"t{n}", "src": f"p{payer}", "dst": "" if cash else f"m{terminal}"}
        row |= {"time": n * 432, "amount": 9000 if cash else 10, "label": int(fraud)}
        rows.append(row | {"card": "" if n % 7 == 0 else f"555566667777{payer:04}"})
    with chdir(folder := tmp_path_factory.mktemp("reported")):
        write_rows("events.csv", rows)
        flags = "--numeric amount --entities card --label-delay 1h --split 0.4,0.2,0.4"
        run(f"train events.csv --out model {flags} --steps 100")
    return folder, rows[-TESTED:]


@pytest.fixture
def rows(folder, trained, monkeypatch):
    monkeypatch.chdir(folder[0])
    return folder[1]


def evaluate(flags=""):
    return run(f"evaluate events.csv --model model {flags}")


def test_the_figures_without_reports_are_those_of_a_replay_that_has_none(rows):
    both, none = evaluate("--json"), evaluate("--json --label-delay ''")
    figures, alone = json.loads(both.stdout), json.loads(none.stdout)
    without = figures["without_reports"]
    assert without == pytest.approx({key: alone[key] for key in without})
    for key in "ap", "payer_precision_at_100":
        assert figures[key] > 1.2 * without[key]
    assert figures["reports"] > figures["positives"]
    assert (alone["reports"], "without_reports" in alone) == (0, False)
    assert "no fraud is reported" in none.stderr
    assert "no fraud is reported" not in both.stderr


def test_reports_that_come_after_the_last_event_are_none(rows):
    printed = evaluate("--label-delay 31d").stdout
    assert "no fraud is reported" in printed
    assert "With reports" not in printed


def test_the_text_has_the_figures_of_the_json(rows):
    figures = json.loads(evaluate("--baseline label --json").stdout)
    lines = [line.split() for line in evaluate("--baseline label").stdout.splitlines()]
    for name, key in ("AP", "ap"), ("Recall", "recall"), ("Top 100", "payer_precision_at_100"):
        shown = (f"{side[key]:.2%}" for side in (figures, figures["without_reports"]))
        assert [*name.split(), *shown] in lines
    best = len({row["src"] for row in rows if row["label"]}) / (12 * 100)
    assert (figures["days"], figures["best_payer_precision_at_100"]) == (12, pytest.approx(best))
    assert ["At", "best", f"{best:.2%}"] in lines
    assert ["Top", "100", f"{figures['payer_precision_at_100']:.2%}", f"{best:.2%}"] in lines


def test_the_page_shows_cash_and_only_the_end_of_a_card(rows):
    evaluate("--label-delay '' --report page.html")  # without reports, cash comes first
    page = Path("page.html").read_text()
    shown = [row for row in rows if f">{row['id']}<" in page]
    cards = [row["card"] for row in shown if row["card"]]
    assert cards
    assert all(f"…<bdi>{card[-4:]}<" in page and card[-5:] not in page for card in cards)
    assert page.count('<td class="name">–<') == sum(not row["dst"] for row in shown) > 0


def test_the_page_compares_with_no_reports_and_with_the_baseline(rows):
    evaluate("--baseline amount --report page.html")
    page = Path("page.html").read_text()
    assert "<td>Without reports</td>" in page
    assert "<td><bdi>amount</bdi></td>" in page
