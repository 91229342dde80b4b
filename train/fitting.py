"""From a file's events to a bundle. The test part influences nothing."""

from dataclasses import replace

import numpy as np
import structlog
import torch
from numpy.typing import NDArray

from schemas.errors import UserError
from schemas.mapping import InputMapping
from schemas.settings import ScoringSettings
from schemas.training import TrainingSettings
from sdgad_core.bundle import Bundle
from sdgad_core.devices import resolve_device
from sdgad_core.drift import Reference, Seen
from sdgad_core.encoders import encoder_named
from sdgad_core.inputs import Preparation
from sdgad_core.tensors import Selection, TensorBatch
from sdgad_io.progress import Progress, silent
from sdgad_io.source import EventSource
from train.corruptions import corrupt
from train.examples import Sample, capacity, collect, draw, read_events, read_labels
from train.material import Exam, Lessons, Prepared, finite
from train.packaging import Judged, package
from train.parts import Parts, divide
from train.recipe import Recipe, recipe_for
from train.search import Search

_EXAM_NORMALS = 40_000
_EXAMPLES_PER_CORRUPTION = 4  # at capacity

log = structlog.get_logger()


def fit(
    source: EventSource,
    mapping: InputMapping,
    settings: TrainingSettings,
    scoring: ScoringSettings,
    progress: Progress = silent,
    parts: Parts | None = None,
) -> Bundle:
    """`parts` stand in for the settings' split. Events before them only enter histories."""
    # Mistakes in the settings surface before the long work.
    device = torch.device(resolve_device(scoring.device))
    recipe = recipe_for(settings, source.layout)
    torch.set_num_threads(scoring.threads)

    random, limit = np.random.default_rng(settings.seed), capacity(source.layout)
    parts = parts or divide(len(source), settings.split)
    labels = read_labels(source, parts.validation.stop)
    training, validation = (draw(labels, part, limit, random) for part in parts[:2])
    _check(training, recipe, mapping.label)

    normal = read_events(source, training.positions[training.normal])
    count = min(2 * len(normal), limit // _EXAMPLES_PER_CORRUPTION) * recipe.corrupts
    positions = np.concatenate([training.positions, validation.positions])
    collected = collect(source, positions, corrupt(normal, count, random), progress)
    batch = Selection(recipe.layout, source.layout)(collected, device)
    del collected
    held_out = batch[len(training.positions) : len(positions)]

    lessons = _lessons(recipe, batch, training, corrupted=range(len(positions), len(batch)))
    exam = _exam(lessons.prepared.preparation, held_out, validation)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(settings.seed)
        search = Search(recipe, lessons, exam, settings.steps, progress)
        (model, steps, _), corruption = search.best()

    part, sample, events = "validation", validation, held_out
    if not exam and (training.anomalous.any() or not validation.normal.any()):
        log.warning(
            "The validation part lacks anomalies or normal events, so the training part sets the "
            "threshold, and the bundle's metrics are optimistic. Move --split to mend this."
        )
        part, sample, events = "training", training, batch[: len(training.positions)]
    likelihoods = finite(model.log_likelihood(events))
    model.calibration.fit(likelihoods[_rows(sample.normal, device)], recipe.objective.alpha)
    scores = model.calibration(likelihoods).cpu().numpy()
    notes = {
        "objective": settings.objective,
        "normals": len(lessons.normal),
        "unlabelled_as_normal": bool(np.isnan(training.labels[training.normal]).any()),
        "anomalies": len(lessons.anomalous),
        "corruption": corruption,
        "steps": steps,
    }
    reference = Reference.of(
        Seen(scores, events.events.numeric.cpu().numpy(), events.events.categorical.cpu().numpy()),
        sample.weights,
        trained_on=batch.events.numeric[:, : len(training.positions)].cpu().numpy(),
        vocabulary=model.preparation.categorical.vocabulary(),
    )
    reference = replace(reference, lacking=_lacking(batch, training))
    until = int(events.events.time.max())
    judged = Judged(part, scores, sample.labels, sample.weights, until, reference)
    return package(model, judged, mapping, settings, notes)


def _check(training: Sample, recipe: Recipe, label: str) -> None:
    events, anomalies = training.weights.sum(), training.weights[training.anomalous].sum()
    if not training.normal.any():
        raise UserError(
            f"Training needs normal events, but of the {events:,.0f} events in the training part, "
            f"{label!r} is 1 for {anomalies:,.0f}. Check --label and --split."
        )
    if not (anomalies or recipe.corrupts):
        raise UserError(
            f"--objective paper needs anomalies, but {label!r} is 1 for none of the "
            f"{events:,.0f} events in the training part. The default objective can do without."
        )


def _lessons(recipe: Recipe, batch: TensorBatch, training: Sample, corrupted: range) -> Lessons:
    device, detailed = batch.device, encoder_named(recipe.architecture.encoder).reads_entries
    normal, anomalous = _rows(training.normal, device), _rows(training.anomalous, device)
    rows = torch.cat([normal, anomalous, torch.tensor(corrupted, dtype=torch.long, device=device)])
    places = torch.arange(len(rows), device=device)
    real = len(normal) + len(anomalous)

    preparation = Preparation(recipe.layout, detailed).to(device)
    preparation.fit(batch[rows[:real]], places[:real] >= len(normal))
    classes = places.tensor_split([len(normal), real])
    return Lessons(Prepared(preparation, batch[rows]), *classes)


def _exam(preparation: Preparation, batch: TensorBatch, validation: Sample) -> Exam | None:
    """It is sat at every checkpoint, so it has only some of the normal events."""
    normal, anomalous = np.flatnonzero(validation.normal), validation.anomalous
    if not (len(normal) and anomalous.any()):
        return None
    stride, kept = len(normal) // _EXAM_NORMALS + 1, anomalous.copy()
    kept[normal[::stride]] = True
    weights = validation.weights * np.where(anomalous, 1, stride)
    prepared = Prepared(preparation, batch[_rows(kept, batch.device)])
    return Exam(prepared, anomalous[kept].astype(np.float32), weights[kept])


def _lacking(batch: TensorBatch, training: Sample) -> NDArray[np.float64]:
    missing = torch.cat([batch.events.numeric.isnan(), batch.events.categorical == 0])
    weights = training.weights.astype(np.float64) / training.weights.sum()
    return np.asarray(missing[:, : len(weights)].cpu().numpy() @ weights)


def _rows(mask: NDArray[np.bool_], device: torch.device) -> torch.Tensor:
    return torch.from_numpy(np.flatnonzero(mask)).to(device)
