"""What reports and entities cost: one file's events with each, against the same with neither."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.speed.bench import Figures
from benchmarks.speed.workloads import Workload
from sdgad_core.bundle.bundle import Bundle
from sdgad_io.files.writing import write_table
from tests.kafka.harness.site import sdgad

PLAIN = "plain"
RATE = "events per CPU second"

_DELAY_DAYS = 7
_ALERT_RATE = 0.01
_STEPS = 200
_MISSING = {"device": 0.2, "card": 0.05}
_SHARED, _SHARED_DEVICES = 0.02, 100  # of payments, and the devices that they come from


@dataclass(frozen=True)
class Case:
    reports: bool = False
    entities: tuple[str, ...] = ()


CASES = {
    PLAIN: Case(),
    "with reports": Case(reports=True),
    "with one entity": Case(entities=("device",)),
    "with two entities": Case(entities=("device", "card")),
}


@dataclass(frozen=True)
class Reported(Workload):
    @cached_property
    def reports(self) -> list[tuple[bytes, bytes]]:
        events, delay = (
            pq.read_table(self.file, filters=[("label", "=", 1)]),
            timedelta(_DELAY_DAYS),
        )
        frauds = events.select(["id", "src", "dst", "time", "label"]).to_pylist()
        return [
            (
                b"%d" % fraud["id"],
                msgspec.json.encode(fraud | {"labeled_at": fraud["time"] + delay}),
            )
            for fraud in frauds
        ]


def handbook(file: Path, events: int) -> pa.Table:
    """Its first events. A payer has a few devices and cards, and mostly uses the first."""
    table = pyarrow.csv.read_csv(file).slice(0, events)
    table = table.rename_columns({"customer": "src", "terminal": "dst", "fraud": "label"})
    random, size = np.random.default_rng(0), len(table)
    table = table.append_column("id", pa.array(np.arange(size)))
    for name, missing in _MISSING.items():
        numbers = 4 * table["src"].to_numpy() + random.choice(3, size, p=[0.7, 0.2, 0.1])
        if name == "device":
            shared = 4 * random.integers(_SHARED_DEVICES, size=size) + 3
            numbers = np.where(random.random(size) < _SHARED, shared, numbers)
        values = [f"{name[0]}{number:015}" for number in numbers.tolist()]
        table = table.append_column(name, pa.array(values, mask=random.random(size) < missing))
    return table


def workload_for(
    folder: Path, name: str, table: pa.Table, case: Case, environment: Mapping[str, str]
) -> Workload:
    """Its records have only the entities that it uses. `environment` picks who trains the model."""
    stem = f"handbook-{len(table)}-{'-'.join(name.replace(',', '').split())}"
    file, model = folder / f"{stem}.parquet", folder / f"{stem}-model"
    if not model.exists():
        write_table(table.drop_columns([e for e in _MISSING if e not in case.entities]), file)
        with TemporaryDirectory(dir=folder) as drafts:
            _train(file, Path(drafts), case, os.environ | environment).rename(model)
    return (Reported if case.reports else Workload)(name, file, model)


def _train(file: Path, drafts: Path, case: Case, environment: Mapping[str, str]) -> Path:
    model, scores = drafts / "model", drafts / "scores.parquet"
    flags = ["--bipartite", "--numeric", "amount", "--steps", _STEPS]
    flags += ["--label-delay", f"{_DELAY_DAYS}d"] * case.reports
    flags += ["--entities", ",".join(case.entities)] * bool(case.entities)
    sdgad("train", file, *flags, "--out", model, env=environment)
    if case.reports:
        bundle = Bundle.load(model)
        if not bundle.preparation(bundle.manifest.layout).reads_reports:
            raise click.ClickException("Validation chose a model without reports: add --events.")
    # An alert costs as much as many events, so every model flags the same share of the whole file.
    sdgad("score", file, "--model", model, "--out", scores, "--device", "cpu", env=environment)
    threshold = np.quantile(pq.read_table(scores)["score"], 1 - _ALERT_RATE)
    sdgad("threshold", "--model", model, "--value", threshold, env=environment)
    return model


def against_plain(turn: Mapping[str, Figures]) -> dict[str, Figures]:
    """The machine's speed drifts, so a case is compared only within its own turn."""
    return {
        name: {"more CPU per event than plain, %": 100 * (turn[PLAIN][RATE] / own[RATE] - 1)} | own
        for name, own in turn.items()
    }
