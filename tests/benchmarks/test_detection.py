"""The detection benchmark, on made-up data under the public sets' names."""

import gzip
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.detection.__main__ import main
from benchmarks.detection.measuring import perform, thinned
from benchmarks.detection.replay import batches_at
from benchmarks.detection.runs import Figures, Result, Run, Store, Variant
from benchmarks.detection.sets import load
from benchmarks.detection.suites import SUITES, plan
from sdgad_core.events.layout import Layout
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.fitting.hyperparameters import hyperparameters_for


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Each of 20 accounts writes to its neighbor, in office hours only."""
    folder = tmp_path_factory.mktemp("data")
    times = (86_400 * (n // 100) + 60 * (n % 100) for n in range(5000))
    lines = (f"{n % 20} {(n + 1) % 20} {time}\n" for n, time in enumerate(times))
    (folder / "uci.txt.gz").write_bytes(gzip.compress("".join(lines).encode()))
    return folder


def benchmark(results, flags, status=0):
    outcome = CliRunner().invoke(main, f"--results {results} {flags}", catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


def result(auroc, device="cpu"):
    figures = Figures(auroc, 0.1, 0.2)
    return Result(
        validation=Figures(0.5, 0.4, 0.3),
        test=figures,
        by_type={"T": figures, "S": Figures(0.6, 0, 0), "T-S": figures},
        training_seconds=10 * auroc,
        device=device,
    )


def test_a_benchmark_resumes_and_outlives_a_failed_run(data, tmp_path):
    flags = f"default --data {data} --steps 2 --seeds 2"
    store, variant = Store(tmp_path), Variant({"steps": 2})
    store.save(Run("uci", variant, 0), result(0.125))

    assert "Runs left: 3." in benchmark(tmp_path, f"{flags} --sets uci,enron --minutes 0").stderr

    store.save(Run("enron", variant, 1), result(0.5))
    resumed = benchmark(tmp_path, f"{flags} --sets uci,enron", status=1)
    assert "[1/2] enron,sdgad,steps=2,seed=0 failed" in resumed.stderr
    assert "| uci | SDGAD | 2 |" in resumed.stdout, resumed.stderr
    kept, new = store.results("uci", variant)
    assert kept == result(0.125)
    assert (new.device, list(new.by_type)) == ("cpu", ["T", "S", "T-S"])
    assert benchmark(tmp_path, f"{flags} --sets uci").stderr == ""


def test_tables_show_what_exists_beside_the_reference(tmp_path):
    store, (tcl, _, cawn) = Store(tmp_path), SUITES["encoders"].variants
    for seed, found in enumerate([result(0.7), result(0.9), result(0.8, "GPU")]):
        store.save(Run("uci", tcl, seed), found)
    store.save(Run("uci", cawn.with_steps(20), 0), result(0.1))

    lines = benchmark(tmp_path, "encoders --print-only").stdout.splitlines()
    assert [line for line in lines if line.startswith("| uci")] == [
        "| uci | tcl | 3 | 80.0 ± 10.0 | 10.0 ± 0.0 | 20.0 ± 0.0 | 84.7 / 8.9 / 4.35 "
        "| 50.0 / 40.0 / 30.0 | 8 s, cpu; 8 s, GPU |",
        "| uci | tcl | 80.0 / 10.0 / 20.0 | 60.0 / 0.0 / 0.0 | 80.0 / 10.0 / 20.0 |",
    ]
    trial = benchmark(tmp_path, "encoders --print-only --steps 20").stdout
    assert "| uci | cawn | 1 | 10.0 | 10.0 | 20.0 |" in trial


def test_first_seeds_come_first_and_suites_share_runs():
    runs = plan([SUITES[name] for name in ("encoders", "ablations", "sweeps")], ["mooc"], 2, None)
    each = 3 + 3 + (5 + 4 + 3 + 3 + 5)
    assert [run.seed for run in runs] == [0] * each + [1] * each
    assert {run.variant.trees for run in plan([SUITES["default"]], [], 1, None)} == {False}


def test_every_variant_of_the_paper_builds_something_else():
    variants = {v.name: v for suite in SUITES.values() for v in suite.variants if v.settings}
    built = {
        hyperparameters_for(TrainingSettings(**variant.settings), Layout((), (), 32))
        for variant in variants.values()
    }
    assert len(built) == len(variants)


def test_training_sees_a_share_of_the_older_labels_and_none_of_the_test_part():
    labels = np.ones(10_000, np.float32)
    none, few, more, whole = (thinned(labels, share, 0) == 1 for share in (0, 0.01, 0.1, 1))
    assert whole.tolist() == [True] * 6000 + [False] * 4000
    assert [none.sum(), few.sum(), more.sum()] == pytest.approx([0, 60, 600], rel=0.25)
    assert more[few].all()


def test_types_and_replayed_events_line_up_with_the_source(data):
    source, _, types = load("uci", data, seed=0)
    events, labels, *_ = next(source.chunks(len(source)))
    assert np.array_equal(labels == 1, types != "")
    positions = np.array([0, 4095, 4096, 5049])
    replayed = np.concatenate([batch.events["id"] for batch in batches_at(source, positions)])
    assert np.array_equal(replayed, events["id"][positions])


def test_trees_find_events_outside_office_hours(data):
    found = perform(Run("uci", Variant({}, trees=True), 0), data, "cpu")
    assert found.by_type["T"].auroc > 0.9


def test_neither_kafka_nor_lightgbm_is_imported():
    code = (
        "import sys, benchmarks.detection.__main__, benchmarks.detection.measuring;"
        "print(*{'aiokafka', 'confluent_kafka', 'faust', 'lightgbm'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
