"""One run: train on the oldest events, then score the validation and test parts."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace

from benchmarks.detection import practitioner
from benchmarks.detection.hiding import WAYS
from benchmarks.detection.replay import batches_at
from benchmarks.detection.runs import Figures, Result, Run
from benchmarks.detection.sets import SPLIT, load
from benchmarks.detection.trees import Trees
from sdgad_core.arrays import Floats
from sdgad_core.bundle.manifest import Manifest
from sdgad_core.scoring.devices import resolve_device
from sdgad_core.scoring.scorer import Scorer
from sdgad_io.datasets.reports import Reported, find_reports
from sdgad_io.datasets.source import ArraySource, EventSource
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.evaluation.metrics import Labels, measure
from sdgad_train.evaluation.split import divide
from sdgad_train.evaluation.thresholds import Curve
from sdgad_train.fitting.fit import fit
from sdgad_train.synthetic.injection import TYPES


class _Fitted(NamedTuple):
    scores: Floats  # [1 or 2, N], from validation on: as trained, and then with no reports
    seconds: float
    chosen: dict[str, float]
    threshold: float | None = None  # or else validation's best


def perform(run: Run, folder: Path, device: str) -> Result:
    plain, mapping, types = load(run.data, folder, run.seed)
    events, labels, *_ = next(plain.chunks(len(plain)))
    _, validation, test = divide(len(plain), SPLIT)
    shown = thinned(labels, run.variant.labels, run.seed)
    if run.variant.hiding:
        shown = WAYS[run.variant.hiding](events, shown, np.random.default_rng([run.seed, 3]))
    mapping = mapping if run.variant.reports else replace(mapping, label_delay=None)
    # Training sees no label of the test part. Those reach only later events, as reports.
    reports = find_reports(plain, mapping.delay).reports
    source = Reported(ArraySource(plain.layout, events, shown), reports)
    settings = TrainingSettings(split=SPLIT, seed=run.seed, **run.variant.settings)
    device = "cpu" if run.variant.trees else resolve_device(device)

    if run.variant.own_inputs:
        fitted = _practitioner(plain, mapping, run.seed)
    else:
        fitted = _on_our_inputs(source, mapping, settings, run.variant.trees, device)
    (scores, *blanked), seconds, chosen, threshold = fitted
    if threshold is None:
        threshold = best_threshold(scores[validation], labels[validation], np.ones(len(validation)))

    by_type = {}
    if types is not None:
        for name in TYPES:
            rows = test.start + np.flatnonzero(np.isin(types[test], ["", name]))
            by_type[name] = _figures(scores[rows], labels[rows], threshold)
    return Result(
        validation=_figures(scores[validation], labels[validation], threshold),
        test=_figures(scores[test], labels[test], threshold),
        without_reports=_figures(blanked[0][test], labels[test], threshold) if blanked else None,
        by_type=by_type,
        training_seconds=seconds,
        device=device if device == "cpu" else torch.cuda.get_device_name(device),
        chosen=chosen,
    )


def _on_our_inputs(
    source: EventSource, mapping: InputMapping, settings: TrainingSettings, trees: bool, device: str
) -> _Fitted:
    model: Trees | Scorer
    started = time.perf_counter()
    if trees:
        model = Trees(source, mapping, settings)
        chosen, threshold = model.chosen, None
    else:
        bundle = fit(source, mapping, settings, ScoringSettings(device=device))
        model = Scorer(bundle, source.layout, device)
        chosen, threshold = _chosen(bundle.manifest), bundle.manifest.threshold
    seconds = time.perf_counter() - started

    later = np.arange(divide(len(source), SPLIT).validation.start, len(source))
    views = 2 if len(source.reports) else 1
    found = [
        [model.score(view) for view in (batch, batch.without_reports())[:views]]
        for batch in batches_at(source, later)
    ]
    scores = np.full((views, len(source)), np.nan)
    scores[:, later] = np.concatenate(found, axis=1)
    return _Fitted(scores, seconds, chosen, threshold)


def _practitioner(source: EventSource, mapping: InputMapping, seed: int) -> _Fitted:
    started, parts = time.perf_counter(), divide(len(source), SPLIT)
    events, labels, *_ = next(source.chunks(len(source)))
    scores = practitioner.scores(events, labels, parts, mapping.delay, seed)
    return _Fitted(scores[None], time.perf_counter() - started, {})


def thinned(labels: Labels, share: float, seed: int) -> Labels:
    """What training may see: none of the test part's. A larger share keeps a smaller one's."""
    kept = np.random.default_rng([seed, 2]).random(len(labels)) < share
    kept[divide(len(labels), SPLIT).test] = False
    return np.where(kept, labels, np.nan)


def _chosen(manifest: Manifest) -> dict[str, float]:
    chosen = {name: manifest.training[name] for name in ("corruption", "steps")}
    if reports := manifest.training.get("reports"):
        chosen["reports"] = float(reports["used"])
    as_normal = float(manifest.training["unlabelled_as_normal"])
    return chosen | {"dropout": manifest.architecture.dropout, "unlabelled_as_normal": as_normal}


def _figures(scores: Floats, labels: Labels, threshold: float) -> Figures:
    found = measure(scores, labels, threshold)
    return Figures(found.auroc, found.ap, found.f1)


def best_threshold(scores: Floats, labels: Labels, weights: Floats) -> float:
    """The threshold of best F1, midway between two scores so that rounding flips neither flag."""
    curve = Curve.of(scores, labels, weights)
    return float(curve.thresholds[curve.best_f1()])
