"""Reports and entities in `score`, `features` and the Python API, with a model that needs them."""

import subprocess
import sys
from contextlib import chdir
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sdgad
from sdgad_core.bundle.manifest import read_manifest
from tests.cli.terminals import DELAY, FLAGS, HOUR, NOW, SETTINGS, simulated
from tests.cli.workbench import refusal, run


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("feedback")):
        simulated().to_csv("payments.csv", index=False)
        result = run(f"train payments.csv --out model {FLAGS}")
    return folder, result


@pytest.fixture(autouse=True)
def payments(trained):
    return pd.read_csv("payments.csv")


@pytest.fixture
def chargebacks(payments):
    """Dated, in no order, on the hour as events are. Some are withdrawn, at once or later."""
    random, frauds = np.random.default_rng(1), payments.query("label == 1")
    dated = frauds.assign(labeled_at=frauds["time"] + HOUR * random.integers(0, 12, len(frauds)))
    dated.loc[dated["time"] == NOW - DELAY, "labeled_at"] = NOW
    honest = dated[::4].assign(label=0)
    honest["labeled_at"] += HOUR * random.integers(0, 12, len(honest))
    return pd.concat([dated, honest]).sample(frac=1, random_state=0)[["id", "label", "labeled_at"]]


def output(command, events, labels=None, flags=""):
    """The table that a command writes, and what it says."""
    events.to_csv("events.csv", index=False)
    if labels is not None:
        labels.to_csv("labels.csv", index=False)
        flags += " --labels labels.csv"
    said = run(f"{command} events.csv --model model --out out.parquet {flags}").output
    return pd.read_parquet("out.parquet").set_axis(events.index), said


def assert_moves_only_later(whole, erased, times):
    """Nothing moves up to `NOW`, and something does within the hour that follows."""
    moved = (whole != erased).any(axis=1)
    assert not moved[times <= NOW].any()
    assert moved[times == NOW + HOUR].any()


@pytest.mark.parametrize("command", ["score", "features"])
def test_erasing_a_columns_labels_that_are_not_yet_known_moves_nothing(payments, command):
    erased = payments.assign(label=payments["label"].where(payments["time"] + DELAY < NOW))
    whole, known = (output(command, events)[0] for events in (payments, erased))
    assert_moves_only_later(whole, known, payments["time"])


@pytest.mark.parametrize("command", ["score", "features"])
def test_erasing_a_lists_labels_that_are_not_yet_known_moves_nothing(
    payments, chargebacks, command
):
    bare, erased = payments.drop(columns="label"), chargebacks.query("labeled_at < @NOW")
    whole, known = (output(command, bare, labels)[0] for labels in (chargebacks, erased))
    assert_moves_only_later(whole, known, payments["time"])


def test_a_withdrawal_undoes_its_report_from_then_on(payments):
    bare, frauds = payments.drop(columns="label"), payments.query("label == 1 and time < @NOW")
    reports = frauds.assign(labeled_at=frauds["time"])[["id", "label", "labeled_at"]]
    both = pd.concat([reports.assign(label=0, labeled_at=NOW), reports])
    withdrawn, kept, none = (
        output("score", bare, one)[0]["score"] for one in (both, reports, None)
    )
    later = payments["time"] > NOW
    assert not kept[later].equals(none[later])
    np.testing.assert_allclose(withdrawn, kept.where(~later, none), rtol=0, atol=1e-6)


def test_the_bundles_delay_applies_with_no_flag_and_can_be_turned_off(payments, trained):
    assert f"Reports: {payments['label'].sum():,.0f} frauds are fed back" in trained.stdout
    fed, said = output("score", payments)
    assert "frauds are fed back" in said
    blind, said = output("score", payments.assign(label="pending"), flags="--label-delay ''")
    assert "The model reads reports and got none" in said
    assert blind.equals(output("score", payments.drop(columns="label"))[0])
    fraud = payments["label"] == 1
    assert fed["score"][fraud].mean() > blind["score"][fraud].mean()


def test_a_list_without_times_takes_the_bundles_delay(payments):
    listed = output("score", payments.drop(columns="label"), payments.query("label == 1")[["id"]])
    assert listed[0].equals(output("score", payments)[0])


def test_a_model_without_reports_says_that_it_reads_none(payments, chargebacks):
    model = sdgad.train(payments, steps=1)
    assert "To feed frauds back, give --label-delay" in str(model)
    with pytest.warns(UserWarning, match="The model reads no reports"):
        assert model.score(payments, labels=chargebacks).equals(model.score(payments))


def test_the_api_trains_the_commands_model(payments, tmp_path):
    sdgad.train(payments, label_delay="6h", **SETTINGS).save(tmp_path)
    assert read_manifest(tmp_path) == read_manifest(Path("model"))


@pytest.mark.parametrize("command", ["score", "features"])
def test_the_api_gives_what_the_command_gives(payments, chargebacks, command):
    events, method = payments.sample(frac=1, random_state=0), getattr(sdgad.load("model"), command)
    expected = output(command, events, flags="--label-delay 90min")[0]
    pd.testing.assert_frame_equal(method(events, label_delay=timedelta(minutes=90)), expected)
    dates = pd.to_datetime(chargebacks["labeled_at"], unit="s")
    found = method(events, labels=chargebacks.assign(labeled_at=dates), label_delay="")
    expected = output(command, events.drop(columns="label"), chargebacks)[0]
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.parametrize("labels", [pd.DataFrame(), pd.DataFrame({"id": []})])
def test_the_api_goes_on_without_an_empty_list(payments, labels):
    model = sdgad.load("model")
    with pytest.warns(UserWarning, match="Going on without it") as warned:
        assert model.score(payments, labels=labels).equals(model.score(payments))
    assert warned[0].filename == __file__


def test_a_lone_withdrawal_with_no_device_is_scored(payments):
    lone = payments[:1].assign(dst=np.nan, device=None)
    with pytest.warns(UserWarning, match="got none"):
        assert 0 <= sdgad.load("model").score(lone.assign(label=0))["score"].item() <= 1


def test_features_have_readable_names_and_none_that_was_fitted_to_labels(payments):
    table = output("features", payments)[0]
    assert table.columns[0] == "id"
    assert table.columns.is_unique
    assert {"traffic", "amount.value", "src.amount.usual", "dst.known", "kind.rarity"} <= {*table}
    assert not [name for name in table if name.endswith("risk") or ".device." in name]
    first = ~payments["src"].duplicated()
    assert not table["src.known"][first].any()
    assert table["device.absent"].eq(payments["device"].isna()).all()


def test_features_keep_the_files_order_and_a_repeat_has_its_first_copys(payments, monkeypatch):
    monkeypatch.setattr("sdgad_io.files.formats.csv_table.PAGE_ROWS", 500)
    monkeypatch.setattr("sdgad_train.features._BATCH_BYTES", 1 << 19)
    again = payments[::50].assign(time=payments["time"] + 5 * HOUR, label=np.nan)
    shuffled = pd.concat([payments, again]).sample(frac=1, random_state=0)
    expected = output("features", payments)[0].loc[shuffled.index]
    pd.testing.assert_frame_equal(output("features", shuffled)[0], expected, atol=1e-5)


def test_features_are_written_as_text_too_and_without_torch(payments):
    payments[:200].to_csv("few.csv", index=False)
    code = "from sdgad_cli.main import main; import sys; sys.modules['torch'] = None; main()"
    command = ["features", "few.csv", "--model", "model", "--out", "few.jsonl"]
    subprocess.run([sys.executable, "-c", code, *command], check=True, capture_output=True)
    run("features few.csv --model model --out few.csv.gz")
    tables = pd.read_csv("few.csv.gz"), pd.read_json("few.jsonl", lines=True, dtype=False)
    pd.testing.assert_frame_equal(*tables, check_dtype=False, atol=1e-6)


def test_an_entity_that_the_model_lacks_is_named(payments):
    assert "no entity 'card'" in output("score", payments, flags="--entities card=kind")[1]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("score cash.csv --model model --out new.csv", "no column 'device' (--entities)"),
        ("train cash.csv --out new", "'dst' is empty in every row"),
        ("features payments.csv --model model --labels cash.csv --out cash.csv", "is the input"),
        ("score payments.csv --model model --labels gone.csv --out new.csv", "Cannot read gone"),
    ],
)
def test_a_mistake_gives_one_message(payments, command, cause):
    payments[:20].assign(dst=None).drop(columns="device").to_csv("cash.csv", index=False)
    assert cause in refusal(command)
