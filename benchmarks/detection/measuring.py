"""One run: train on the oldest events, then score the validation and test parts."""

import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.detection.hiding import WAYS
from benchmarks.detection.replay import batches_at
from benchmarks.detection.runs import Figures, Result, Run
from benchmarks.detection.sets import SPLIT, load
from benchmarks.detection.trees import Trees
from sdgad_core.arrays import Floats
from sdgad_core.bundle.manifest import Manifest
from sdgad_core.scoring.devices import resolve_device
from sdgad_core.scoring.scorer import Scorer
from sdgad_io.datasets.source import ArraySource
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.evaluation.metrics import Labels, measure
from sdgad_train.evaluation.split import divide
from sdgad_train.evaluation.thresholds import Curve
from sdgad_train.fitting.fit import fit
from sdgad_train.synthetic.injection import TYPES


def perform(run: Run, folder: Path, device: str) -> Result:
    source, mapping, types = load(run.data, folder, run.seed)
    events, labels, *_ = next(source.chunks(len(source)))
    _, validation, test = divide(len(source), SPLIT)
    shown = thinned(labels, run.variant.labels, run.seed)
    if run.variant.hiding:
        shown = WAYS[run.variant.hiding](events, shown, np.random.default_rng([run.seed, 3]))
    visible = ArraySource(source.layout, events, shown)
    settings = TrainingSettings(split=SPLIT, seed=run.seed, **run.variant.settings)
    device = "cpu" if run.variant.trees else resolve_device(device)

    model: Trees | Scorer
    started = time.perf_counter()
    if run.variant.trees:
        model = Trees(visible, mapping, settings)
    else:
        bundle = fit(visible, mapping, settings, ScoringSettings(device=device))
        model = Scorer(bundle, source.layout, device)
    seconds = time.perf_counter() - started

    scores, later = np.full(len(source), np.nan), np.arange(validation.start, test.stop)
    scores[later] = np.concatenate([model.score(batch) for batch in batches_at(source, later)])
    if isinstance(model, Trees):
        threshold = best_threshold(scores[validation], labels[validation], np.ones(len(validation)))
    else:
        threshold = bundle.manifest.threshold

    by_type = {}
    if types is not None:
        for name in TYPES:
            rows = test.start + np.flatnonzero(np.isin(types[test], ["", name]))
            by_type[name] = _figures(scores[rows], labels[rows], threshold)
    return Result(
        validation=_figures(scores[validation], labels[validation], threshold),
        test=_figures(scores[test], labels[test], threshold),
        by_type=by_type,
        training_seconds=seconds,
        device=device if device == "cpu" else torch.cuda.get_device_name(device),
        chosen=model.chosen if isinstance(model, Trees) else _chosen(bundle.manifest),
    )


def thinned(labels: Labels, share: float, seed: int) -> Labels:
    """What training may see: none of the test part's. A larger share keeps a smaller one's."""
    kept = np.random.default_rng([seed, 2]).random(len(labels)) < share
    kept[divide(len(labels), SPLIT).test] = False
    return np.where(kept, labels, np.nan)


def _chosen(manifest: Manifest) -> dict[str, float]:
    chosen = {name: manifest.training[name] for name in ("corruption", "steps")}
    as_normal = float(manifest.training["unlabelled_as_normal"])
    return chosen | {"dropout": manifest.architecture.dropout, "unlabelled_as_normal": as_normal}


def _figures(scores: Floats, labels: Labels, threshold: float) -> Figures:
    found = measure(scores, labels, threshold)
    return Figures(found.auroc, found.ap, found.f1)


def best_threshold(scores: Floats, labels: Labels, weights: Floats) -> float:
    """The threshold of best F1, midway between two scores so that rounding flips neither flag."""
    curve = Curve.of(scores, labels, weights)
    return float(curve.thresholds[curve.best_f1()])
