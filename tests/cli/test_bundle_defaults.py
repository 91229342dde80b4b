"""A file is scored under the expiry, history and repeat window that the bundle was trained with."""

import pandas as pd

import sdgad
from sdgad_core.bundle.manifest import read_manifest
from sdgad_core.events.layout import DAY, HOUR
from tests.cli.workbench import QUICKLY, run, scores_in

KEPT = "--expire-after 6h --repeat-window 1h --history 40"


def test_score_evaluate_and_the_api_take_the_bundles_unless_told_otherwise(trained, tmp_path):
    model = tmp_path / "model"
    run(f"train payments.csv {QUICKLY} --out {model} {KEPT} --length 40")

    def scores(flags=""):
        run(f"score payments.csv --model {model} --out {tmp_path}/scores.csv {flags}")
        return scores_in(tmp_path / "scores.csv")

    def figures(flags=""):
        return run(f"evaluate payments.csv --model {model} --json {flags}").stdout

    assert scores() == scores(KEPT) != scores("--expire-after never")
    assert figures() == figures(KEPT) != figures("--expire-after never")
    loaded, events = sdgad.load(model), pd.read_csv("payments.csv", dtype=str)
    assert (loaded.score(events)["score"] - scores()).abs().max() <= 1e-6
    assert not loaded.score(events).equals(loaded.score(events, expire_after="never"))


def test_train_records_the_repeat_window_that_it_is_given(trained, tmp_path):
    run(f"train payments.csv {QUICKLY} --out {tmp_path} --repeat-window 1h")
    layout = read_manifest(tmp_path).layout
    assert (layout.expiry, layout.repeat_window) == (400 * DAY, HOUR)
