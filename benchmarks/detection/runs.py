"""What a run is, what it finds, and the folder that remembers it."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import msgspec


class Variant(NamedTuple):
    """A model and how it is trained. Tables that share a variant share its runs."""

    settings: dict[str, Any]  # of TrainingSettings
    trees: bool = False
    labels: float = 1.0  # the share of the training and validation labels that is kept
    hiding: str = ""  # a way to hide some of them, from `hiding.WAYS`
    reports: bool = False  # each label is fed back, after its data set's delay
    own_inputs: bool = False  # the trees count windows as a fraud team does, and get none of ours

    @property
    def name(self) -> str:
        settings = self.settings | ({"labels": self.labels} if self.labels < 1 else {})
        settings |= {"hiding": self.hiding} if self.hiding else {}
        settings |= {key: True for key in ("reports", "own_inputs") if getattr(self, key)}
        words = [f"{key}={value}" for key, value in sorted(settings.items())]
        return ",".join(["lightgbm" if self.trees else "sdgad", *words])

    def with_steps(self, steps: int | None) -> "Variant":
        """Steps are part of the name, so that a short trial never passes for a full run."""
        if steps is None or self.trees:
            return self
        return self._replace(settings=self.settings | {"steps": steps})


class Run(NamedTuple):
    data: str
    variant: Variant
    seed: int

    @property
    def name(self) -> str:
        return f"{self.data},{self.variant.name},seed={self.seed}"


class Figures(msgspec.Struct, frozen=True):
    auroc: float
    ap: float
    f1: float


class Result(msgspec.Struct, frozen=True, kw_only=True):
    validation: Figures
    test: Figures
    without_reports: Figures | None = None  # the test part, where the model had them
    by_type: dict[str, Figures]  # the test part's normal events, with one type of anomaly
    training_seconds: float
    device: str
    chosen: dict[str, float] = {}  # what tuning picked


class Store:
    """One JSON file for each finished run. Folders of several machines may be merged."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __contains__(self, run: Run) -> bool:
        return self._path(run).exists()

    def save(self, run: Run, result: Result) -> None:
        draft = self._folder / f".{os.getpid()}.partial"
        with draft.open("wb") as file:
            file.write(msgspec.json.format(msgspec.json.encode(result)) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path(run))

    def results(self, data: str, variant: Variant) -> list[Result]:
        """Of every seed that has finished."""
        paths = self._folder.glob(f"{data},{variant.name},seed=*.json")
        return [msgspec.json.decode(path.read_bytes(), type=Result) for path in sorted(paths)]

    def _path(self, run: Run) -> Path:
        return self._folder / f"{run.name}.json"
