"""A model for each reading of the missing labels, and the choice among them."""

from typing import NamedTuple

import numpy as np
import torch

from sdgad_core.inputs import Preparation
from sdgad_core.model.encoders import encoder_named
from sdgad_io.progress import Progress
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.evaluation.metrics import Labels, Mask
from sdgad_train.fitting.datasets import Prepared, TrainingSet, ValidationSet
from sdgad_train.fitting.examples import Examples
from sdgad_train.fitting.hyperparameters import Hyperparameters
from sdgad_train.fitting.imputation import Reading
from sdgad_train.fitting.search import Found, Search

_EXAM_NORMALS = 40_000
_CLEAR_LEAD = 0.01  # in merit


class Attempt(NamedTuple):
    reading: Reading
    found: Found
    normals: int
    anomalies: int


def attempt(
    examples: Examples,
    reading: Reading,
    recipe: Hyperparameters,
    settings: TrainingSettings,
    random: np.random.Generator,
    progress: Progress,
) -> Attempt:
    lessons = _lessons(examples, reading.taught[examples.learnt], recipe, random)
    exam = _exam(examples, reading.taught[examples.held_out], lessons.prepared.preparation)
    device = examples.batch.device
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(settings.seed)
        found = Search(recipe, lessons, exam, settings.steps, progress).best()
    return Attempt(reading, found, len(lessons.normal), len(lessons.anomalous))


def preferred(attempts: list[Attempt]) -> Attempt:
    """The first, unless another is clearly ahead: few labels cannot show a small lead."""
    merits = [merit.total if (merit := each.found.learnt.merit) else 0 for each in attempts]
    merits[0] += _CLEAR_LEAD
    return attempts[int(np.argmax(merits))]


def _lessons(
    examples: Examples, chances: Labels, recipe: Hyperparameters, random: np.random.Generator
) -> TrainingSet:
    """An estimated label is drawn by its chance. No likely or declined event passes for normal."""
    batch, drawn = examples.batch, random.random(len(chances)) < chances
    normal = _rows(examples, (chances < 0.5) & ~drawn & ~examples.training.declined)
    anomalous = _rows(examples, drawn)
    corrupted = torch.arange(examples.held_out.stop, len(batch), device=batch.device)
    rows = torch.cat([normal, anomalous, corrupted])
    places = torch.arange(len(rows), device=batch.device)
    real = len(normal) + len(anomalous)

    detailed = encoder_named(recipe.architecture.encoder).reads_entries
    preparation = Preparation(recipe.layout, detailed).to(batch.device)
    preparation.fit(batch[rows[:real]], places[:real] >= len(normal))
    return TrainingSet(
        Prepared(preparation, batch[rows]), *places.tensor_split([len(normal), real])
    )


def _exam(examples: Examples, labels: Labels, preparation: Preparation) -> ValidationSet | None:
    """It is sat at every checkpoint, so it has only some of the normal events."""
    normal, kept = np.flatnonzero(labels == 0), labels > 0
    if not (len(normal) and kept.any()):
        return None
    stride = len(normal) // _EXAM_NORMALS + 1
    kept[normal[::stride]] = True
    weights = examples.validation.weights * np.where(labels == 0, stride, 1)
    batch = examples.batch[examples.held_out][_rows(examples, kept)]
    return ValidationSet(Prepared(preparation, batch), labels[kept], weights[kept])


def _rows(examples: Examples, mask: Mask) -> torch.Tensor:
    return torch.from_numpy(np.flatnonzero(mask)).to(examples.batch.device)
