"""From a file's events to a bundle. The test part influences nothing."""

from dataclasses import replace

import numpy as np
import structlog
import torch
from numpy.typing import NDArray

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.inputs.tensors import Selection, TensorBatch
from sdgad_core.monitoring.drift import Reference, ScoredEvents
from sdgad_core.scoring.devices import resolve_device
from sdgad_io.datasets.source import EventSource
from sdgad_io.progress import Progress, silent
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.evaluation.metrics import Labels, estimated
from sdgad_train.evaluation.outcomes import Outcomes, read_outcomes
from sdgad_train.evaluation.split import Parts, divide
from sdgad_train.fitting.attempts import attempt, preferred
from sdgad_train.fitting.corruptions import corrupt
from sdgad_train.fitting.datasets import finite
from sdgad_train.fitting.examples import Examples, Sample, capacity, collect, draw, read_events
from sdgad_train.fitting.hyperparameters import Hyperparameters, recipe_for
from sdgad_train.fitting.imputation import Imputer
from sdgad_train.fitting.packaging import Judged, package

_EXAMPLES_PER_CORRUPTION = 4  # at capacity

log = structlog.get_logger()


def fit(
    source: EventSource,
    mapping: InputMapping,
    settings: TrainingSettings,
    scoring: ScoringSettings,
    progress: Progress = silent,
    parts: Parts | None = None,
    outcomes: Outcomes | None = None,
) -> Bundle:
    """`parts` stand in for the settings' split, and `outcomes` for the source's own.

    Events before the parts only enter histories.
    """
    # Mistakes in the settings surface before the long work.
    device = torch.device(resolve_device(scoring.device))
    recipe = recipe_for(settings, source.layout)
    torch.set_num_threads(scoring.threads)

    random, limit = np.random.default_rng(settings.seed), capacity(source.layout)
    parts = parts or divide(len(source), settings.split)
    outcomes = outcomes or read_outcomes(source, parts.validation.stop)
    training, validation = (draw(outcomes, part, limit, random) for part in parts[:2])
    _check(training, recipe, mapping.label)

    normal = read_events(source, training.positions[training.normal])
    count = min(2 * len(normal), limit // _EXAMPLES_PER_CORRUPTION) * recipe.corrupts
    positions = np.concatenate([training.positions, validation.positions])
    collected = collect(source, positions, corrupt(normal, count, random), progress)
    batch = Selection(recipe.layout, source.layout)(collected, device)
    del collected
    examples = Examples(batch, training, validation)
    attempts = [
        attempt(examples, reading, recipe, settings, random, progress)
        for reading in Imputer(examples, recipe.layout, settings.seed).readings()
    ]
    best = preferred(attempts)
    (model, steps, merit), corruption = best.found
    taught, measured = best.reading

    part, sample, rows = "validation", validation, examples.held_out
    if not merit and (best.anomalies or not np.any(taught[rows] == 0)):
        log.warning(
            "The validation part lacks anomalies or normal events, so the training part sets the "
            "threshold, and the bundle's metrics are optimistic. Move --split to mend this."
        )
        part, sample, rows = "training", training, examples.learnt
    events, labels = batch[rows], _without_young(measured[rows])
    likelihoods = finite(model.log_likelihood(events))
    usual = torch.from_numpy(taught[rows] < 0.5).to(device)
    model.calibration.fit(likelihoods[usual], recipe.objective.alpha)
    scores = model.calibration(likelihoods).cpu().numpy()
    notes = {
        "objective": settings.objective,
        "normals": best.normals,
        "unlabelled_as_normal": bool(np.any(taught[examples.learnt][training.unlabelled] == 0)),
        "estimated": round(sample.weights[estimated(labels)].sum()),
        "anomalies": best.anomalies,
        "corruption": corruption,
        "steps": steps,
    }
    reference = Reference.of(
        ScoredEvents(
            scores, events.events.numeric.cpu().numpy(), events.events.categorical.cpu().numpy()
        ),
        sample.weights,
        trained_on=batch.events.numeric[:, examples.learnt].cpu().numpy(),
        vocabulary=model.preparation.categorical.vocabulary(),
    )
    reference = replace(reference, lacking=_lacking(batch, training))
    until = int(events.events.time.max())
    alerted = None if outcomes.alerted is None else outcomes.alerted[sample.positions]
    judged = Judged(part, scores, labels, sample.weights, until, reference, alerted)
    return package(model, judged, mapping, settings, notes)


def _check(training: Sample, recipe: Hyperparameters, label: str) -> None:
    events, anomalies = training.weights.sum(), training.weights[training.labels == 1].sum()
    if not training.normal.any():
        if declined := training.weights[training.declined].sum():
            raise UserError(
                f"Training needs payments that were let through, but {declined:,.0f} of the "
                f"{events:,.0f} in the training part were declined. Check --declined."
            )
        raise UserError(
            f"Training needs normal events, but of the {events:,.0f} events in the training part, "
            f"{label!r} is 1 for {anomalies:,.0f}. Check --label and --split."
        )
    if not (anomalies or recipe.corrupts):
        raise UserError(
            f"--objective paper needs anomalies, but {label!r} is 1 for none of the "
            f"{events:,.0f} events in the training part. The default objective can do without."
        )


def _without_young(labels: Labels) -> Labels:
    """Chargebacks that have come before their honest neighbors matured would flatter precision."""
    young = np.arange(len(labels)) > np.flatnonzero(labels == 0).max(initial=-1)
    if np.isnan(labels[young]).any() and np.any(labels[~young] > 0):
        return np.where(young, np.nan, labels)
    return labels


def _lacking(batch: TensorBatch, training: Sample) -> NDArray[np.float64]:
    missing = torch.cat([batch.events.numeric.isnan(), batch.events.categorical == 0])
    weights = training.weights.astype(np.float64) / training.weights.sum()
    return np.asarray(missing[:, : len(weights)].cpu().numpy() @ weights)
