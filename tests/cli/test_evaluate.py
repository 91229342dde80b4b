"""The baseline, the kinds and the report. Files are reversed, so rows and times differ in order."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from sdgad_core.bundle.manifest import read_manifest
from sdgad_train import report
from sdgad_train.evaluation.evaluate import TOP_ALERTS
from tests.cli.workbench import read_rows, refusal, run, scores_in, write_rows

WIDE = "--model model --split 0.4,0.2,0.4"
TESTED = slice(-1200, None)


@pytest.fixture
def rows(trained):
    pairs = zip(read_rows("payments.csv"), scores_in("scores.csv"), strict=True)
    return [row | {"score": score} for row, score in pairs]


def evaluated(rows, flags):
    write_rows("backtest.csv", rows[::-1])
    return run(f"evaluate backtest.csv {WIDE} {flags}").stdout


def test_the_model_as_its_own_baseline_finds_nothing_else(rows):
    figures = json.loads(evaluated(rows, "--baseline score --json"))
    found = figures["baseline"]
    assert (found["auroc"], found["ap"]) == pytest.approx((figures["auroc"], figures["ap"]))
    assert found["payer_precision_at_100"] == figures["payer_precision_at_100"] > 0
    assert (found["only_model"], found["only_baseline"]) == (0, 0)
    assert 0 < found["both"] == pytest.approx(figures["recall"] * figures["positives"])


def test_a_model_that_reads_no_reports_has_one_set_of_figures(rows):
    assert evaluated(rows, "--label-delay 1h --json") == evaluated(rows, "--json")
    assert "reports" not in evaluated(rows, "--json")


def test_ties_gaps_and_a_reversed_baseline_are_said(rows):
    for place, row in enumerate(rows):
        row["trust"] = "" if place % 10 == 0 else 1 - int(row["label"])
    printed = evaluated(rows, "--baseline trust")
    assert "on the same 1,080 events" in printed
    assert "120 events have no trust" in printed
    assert "tie at the cut of trust" in printed
    assert "If it means safer, negate it" in printed


def test_each_kind_stands_against_all_normal_events(rows):
    for place, row in enumerate(rows):
        row["kind"] = ["", "007", "\x1b[2J"][place % 3]
    kinds = json.loads(evaluated(rows, "--by kind --json"))["by"]
    assert {kind["value"] for kind in kinds} == {"", "007", "\x1b[2J"}
    for kind in kinds:
        kept = [row for row in rows[TESTED] if row["label"] == "0" or row["kind"] == kind["value"]]
        labels, scores = [int(row["label"]) for row in kept], [row["score"] for row in kept]
        assert kind["positives"] == sum(labels)
        assert kind["ap"] == pytest.approx(average_precision_score(labels, scores))
    printed = run(f"evaluate backtest.csv {WIDE} --by kind").stdout
    assert "(empty)" in printed
    assert "\\x1b[2J" in printed


def test_the_report_gets_the_highest_alerts_with_their_own_text(rows, monkeypatch):
    reports = []
    monkeypatch.setattr(report, "write_report", lambda _, data: reports.append(data))
    evaluated(rows, "--report page.html")
    monkeypatch.setattr("sdgad_io.datasets.source.CHUNK", 170)
    evaluated(rows, "--report page.html")

    threshold = read_manifest(Path("model")).threshold
    flagged = [row for row in rows[TESTED] if row["score"] >= threshold]
    highest = sorted(flagged, key=lambda row: -row["score"])[:TOP_ALERTS]
    expected = [(r["id"], r["src"], r["dst"], int(r["time"]), int(r["label"])) for r in highest]
    timed = sorted((int(row["time"]), row["score"]) for row in rows[TESTED])
    for data in reports:
        assert [(a.id, a.src, a.dst, a.time // 10**6, a.label) for a in data.alerts] == expected
        # Events of one time come in the order of their ids' hashes.
        found = sorted(zip(data.times // 10**6, data.scores, strict=True))
        assert np.array(found) == pytest.approx(np.array(timed), abs=1e-5)
    whole, chunked = ([[r.text for r in a.reasons] for a in data.alerts] for data in reports)
    assert whole == chunked
    assert any(whole)


def test_a_report_leaves_the_json_alone(rows):
    assert evaluated(rows, "--json --report page.html") == evaluated(rows, "--json")
    assert max(rows[TESTED], key=lambda row: row["score"])["id"] in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--baseline risk", "no column 'risk' (--baseline)"),
        ("--baseline category", "line 2: category is not a number"),
        ("--by kind", "no column 'kind' (--by)"),
        ("--report payments.csv", "must end with .html"),
        ("--report gone/page.html", "gone is missing"),
    ],
)
def test_a_mistake_gives_one_message(trained, flags, cause):
    assert cause in refusal(f"evaluate payments.csv --model model {flags}")
