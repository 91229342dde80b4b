"""The file commands as a user runs them, around one small model."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sdgad_core.bundle.manifest import read_manifest
from tests.cli.workbench import (
    EVENTS,
    QUICKLY,
    follow,
    read_rows,
    refusal,
    run,
    scores_in,
    without,
    write_rows,
)

SDGAD = [sys.executable, "-c", "from sdgad_cli.main import main; main()"]

pytestmark = pytest.mark.usefixtures("trained")


def test_each_command_suggests_a_next_one_that_works(trained):
    assert "The validation part has 450 events" in trained.stdout
    assert "No features" not in trained.stdout
    assert "without labelled anomalies" not in trained.stdout
    assert "AUROC" in follow(trained).stdout


def test_score_writes_a_row_for_each_event_in_the_files_order():
    threshold = read_manifest(Path("model")).threshold
    rows = read_rows("scores.csv")
    assert list(rows[0]) == ["id", "score", "flagged"]
    assert [row["id"] for row in rows] == [row["id"] for row in read_rows("payments.csv")]
    assert {(r["flagged"], float(r["score"]) >= threshold) for r in rows} == {
        ("true", True),
        ("false", False),
    }


def test_scores_depend_on_neither_row_order_format_nor_batch_size():
    write_rows("reversed.csv", read_rows("payments.csv")[::-1])
    run("score reversed.csv --model model --out scores.parquet --batch-size 100")
    scores = pq.read_table("scores.parquet")["score"].to_pylist()
    assert scores[::-1] == pytest.approx(scores_in("scores.csv"), abs=1e-5)


def test_flags_point_the_bundles_mapping_at_other_fields_and_labels_are_ignored():
    with Path("live.jsonl").open("w") as file:
        for row in read_rows("payments.csv"):
            moved = {"at": int(row.pop("time")) * 1000, "payload": {"amt": row.pop("amount")}}
            print(json.dumps(row | moved | {"label": "pending"}), file=file)
    flags = "--time at --time-unit ms --numeric amount=payload.amt"
    run(f"score live.jsonl --model model --out live.csv {flags}")
    assert scores_in("live.csv") == scores_in("scores.csv")


def test_a_feature_that_the_model_lacks_is_named():
    result = run("score payments.csv --model model --out other.csv --numeric amout=amount")
    assert "no feature 'amout'" in result.stderr


def test_evaluate_warns_of_events_that_training_may_have_seen():
    assert "older than" not in run("evaluate payments.csv --model model").output
    result = run("evaluate payments.csv --model model --json --split .4,.2,.4")
    assert "749 of the test part's events are older" in result.stderr


@pytest.mark.parametrize(("split", "tested"), [("", 450), ("--split 0.4,0.2,0.4", 1200)])
def test_evaluate_measures_the_newest_events(split, tested):
    figures = json.loads(run(f"evaluate payments.csv --model model --json {split}").stdout)
    flagged = [row["flagged"] == "true" for row in read_rows("scores.csv")[-tested:]]
    fraud = [row["label"] == "1" for row in read_rows("payments.csv")[-tested:]]
    caught = sum(map(min, flagged, fraud))
    assert figures["events"] == tested
    assert figures["alert_rate"] == pytest.approx(sum(flagged) / tested)
    assert figures["f1"] == pytest.approx(2 * caught / (sum(flagged) + sum(fraud)))
    assert 0.5 < figures["auroc"] <= 1
    assert 0 < figures["ap"] <= 1


def test_train_needs_neither_features_a_header_nor_labels_in_the_test_part():
    rows = read_rows("payments.csv")
    with Path("bare edges.txt").open("w") as file:
        for place, row in enumerate(rows):
            label = row["label"] if place < EVENTS * 0.85 else ""
            print(row["src"], row["dst"], row["time"], label, sep="|", file=file)
    result = run("train 'bare edges.txt' --columns src,dst,time,label --out models/bare --steps 50")
    assert "No features were named" in result.stdout
    assert "evaluate 'bare edges.txt' --model models/bare --columns src,dst," in result.stdout


def test_train_needs_no_label_column_and_says_how_it_did_without():
    write_rows("unlabelled.csv", without("label", read_rows("payments.csv")))
    result = run(f"train unlabelled.csv --out models/unlabelled {QUICKLY}")
    assert "learnt without labelled anomalies" in result.stdout
    assert "a budget of 1% of events" in result.stdout
    assert "AUROC" not in result.stdout
    assert f"Wrote {EVENTS:,} scores" in follow(result).stdout
    assert "no column 'label'" in refusal("evaluate unlabelled.csv --model models/unlabelled")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("simulate --out new.xlsx", "must end with"),
        ("simulate --out new.csv --events 5", "at least 100 events"),
        ("simulate --out new.csv --events 1000000000", "at most 100,000,000"),
        ("train gone.csv --out new", "No such file"),
        ("train gone.csv --out payments.csv/new", "payments.csv is not a folder"),
        ("train gone.csv --out new --split 1,1,1", "add up to 1"),
        ("train gone.csv --out new --encoder nonesuch", "nonesuch"),
        ("score gone.csv --model model --out new.csv --device cuda:99", "cuda:99"),
        ("train payments.csv --out new --label fraud", "no column 'fraud' (--label)"),
        ("train payments.csv --out new --passthrough note", "no column 'note' (--passthrough)"),
        ("score gone.csv --model gone --out new.csv", "model bundle in gone"),
        ("score payments.csv --model model --out payments.csv", "it is the input"),
        ("score payments.csv --model model --out new.csv --src payer", "'payer' (--src)"),
        ("evaluate scores.csv --model model", "Its columns are 'id', 'score', 'flagged'"),
        ("evaluate gone.csv --model model --split 0.5,0.5", "--split cannot be"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(command, cause):
    assert cause in refusal(command)


def test_row_numbers_stand_in_for_ids_unless_the_id_was_named():
    Path("no-ids.csv").write_text("src,dst,time,amount,category\n" + "a,b,1,5,cafe\n" * 3)
    command = "score no-ids.csv --model model --out numbered.csv"
    assert "no column 'id' (--id)" in run(f"{command} --id id", status=1).stderr
    run(command)
    assert [row["id"] for row in read_rows("numbered.csv")] == ["0", "1", "2"]


def test_sigterm_leaves_no_scratch_files(tmp_path):
    os.mkfifo("endless.csv")
    command = [*SDGAD, "train", "endless.csv", "--out", "new"]
    with (
        subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process,
        Path("endless.csv").open("wb") as pipe,
    ):
        # More than a pipe holds: once it is written, the reading is under way.
        pipe.write(b"src,dst,time,label\n" + b"a,b,1,0\n" * 300_000)
        pipe.flush()
        assert list(tmp_path.iterdir())
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_help_loads_nothing_heavy():
    command = [SDGAD[0], "-X", "importtime", *SDGAD[1:], "train", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split()[-1] for line in imports.splitlines()}
    assert "click" in loaded
    assert loaded.isdisjoint({"duckdb", "numpy", "pyarrow", "torch"})


@pytest.mark.parametrize(
    ("flags", "printed"),
    [("--history 40 --length 40", "The test part has 450"), ("--split 0.8,0.2,0", "3,000 scores")],
)
def test_the_command_that_train_suggests_runs(trained, flags, printed):
    result = run(f"train payments.csv --out models/next --steps 1 {flags}")
    assert printed in follow(result).stdout
