"""What the network learns from and is validated on, as inputs on the training device."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sdgad_core.arrays import Floats, Ints
from sdgad_core.errors import ModelError
from sdgad_core.events.batch import Batch
from sdgad_core.inputs.preparation import Inputs, Preparation
from sdgad_core.model.encoders import encoder_named
from sdgad_core.model.sdgad import BLOCKS, SDGAD, to_device
from sdgad_train.evaluation.metrics import Labels, ValidationScore, ranking_quality
from sdgad_train.fitting.examples import Examples, Positions
from sdgad_train.fitting.hyperparameters import Hyperparameters

_VALIDATION_NORMALS = 40_000
_BLANKED_NORMALS = 60_000


@dataclass(frozen=True)
class InputDataset:
    """The inputs of some events of a batch, by their places in `rows`."""

    preparation: Preparation
    batch: Batch
    rows: Positions
    device: torch.device
    cache: list[Tensor] | None = None  # with events first, so that each one's inputs lie together

    def __getitem__(self, places: Positions) -> Inputs[Tensor]:
        if self.cache is None:
            return to_device(self.preparation(self.batch[self.rows[places]]), self.device)
        on_device = torch.from_numpy(places).to(self.device)
        return Inputs._make(each.index_select(0, on_device).movedim(0, -1) for each in self.cache)

    def blocks(self, places: Positions | None = None) -> list[Positions]:
        """These places, or all, in passes of a size that suits the device."""
        places = np.arange(len(self.rows)) if places is None else places
        size = BLOCKS[self.device.type]
        return np.split(places, range(size, len(places), size))

    def without_reports(self, places: Positions | slice = slice(None)) -> "InputDataset":
        blanked = self.batch.without_reports()
        return replace(self, batch=blanked, rows=self.rows[places], cache=None).cached()

    def cached(self) -> "InputDataset":
        """Summaries are computed once. Entries would take L times the memory, so they never are."""
        if self.preparation.columns.entries:
            return self
        first = self[np.zeros(1, np.intp)]
        cache = [each.new_empty(len(self.rows), *each.shape[:-1]) for each in first]
        for places in self.blocks():
            for whole, part in zip(cache, self[places], strict=True):
                whole[places[0] : places[-1] + 1] = part.movedim(-1, 0)
        return replace(self, cache=cache)


class TrainingSet(NamedTuple):
    """Each class is places in `inputs`. Either kind of anomaly may have none."""

    inputs: InputDataset
    normal: Positions
    anomalous: Positions
    corrupted: Positions
    log_odds: Tensor | None = None  # a teacher's, for every place
    without_reports: "TrainingSet | None" = None  # so that the model works when they stop
    copies: Ints | None = None  # how many times each place counts, where not all count once

    def repeated(self, places: Positions) -> Positions:
        """Each as often as it counts, to draw from."""
        return places if self.copies is None else np.repeat(places, self.copies[places])

    @classmethod
    def of(
        cls,
        examples: Examples,
        labels: Labels,
        hyperparameters: Hyperparameters,
        device: torch.device,
        random: np.random.Generator,
    ) -> "TrainingSet":
        """An estimated label is drawn by its chance. No likely or declined event is normal."""
        batch, labels = examples.batch, labels[examples.training_rows]
        drawn = random.random(len(labels)) < labels
        normal = np.flatnonzero((labels < 0.5) & ~drawn & ~examples.training.declined)
        anomalous = np.flatnonzero(drawn)
        rows = np.r_[normal, anomalous, examples.validation_rows.stop : len(batch)]
        entries = encoder_named(hyperparameters.architecture.encoder).reads_entries
        preparation = Preparation.fit(
            hyperparameters.layout, batch, normal, anomalous, entries, examples.label_delay
        )
        inputs = InputDataset(preparation, batch, rows, device).cached()
        self = cls._in_order(inputs, len(normal), len(anomalous))
        if np.any(examples.training.own_weights != 1):
            counts = (_rounded(examples.training.frequencies(of)) for of in (normal, anomalous))
            self = self._replace(copies=np.concatenate([*counts, np.ones_like(self.corrupted)]))
        if not preparation.reads_reports:
            return self
        some = self.normal[:: len(normal) // _BLANKED_NORMALS + 1]
        places = np.r_[some, self.anomalous, self.corrupted]
        blanked = cls._in_order(inputs.without_reports(places), len(some), len(anomalous))
        copies = None if self.copies is None else self.copies[places]
        return self._replace(without_reports=blanked._replace(copies=copies))

    @classmethod
    def _in_order(cls, inputs: InputDataset, normals: int, anomalies: int) -> "TrainingSet":
        places, real = np.arange(len(inputs.rows)), normals + anomalies
        return cls(inputs, places[:normals], places[normals:real], places[real:])


class ValidationSet(NamedTuple):
    """Held-out events of both classes."""

    inputs: InputDataset
    labels: Labels
    weights: Floats
    without_reports: "ValidationSet | None" = None

    @classmethod
    def of(cls, examples: Examples, labels: Labels, like: InputDataset) -> "ValidationSet | None":
        """It is scored at every checkpoint, so it has only some of the normal events."""
        labels = labels[examples.validation_rows]
        if not (np.any(labels == 0) and np.any(labels > 0)):
            return None
        thinned = (labels == 0) & (examples.validation.own_weights <= 1)
        stride, kept = thinned.sum() // _VALIDATION_NORMALS + 1, (labels >= 0) & ~thinned
        kept[np.flatnonzero(thinned)[::stride]] = True
        weights = examples.validation.weights * np.where(thinned, stride, 1)
        rows = examples.validation_rows.start + np.flatnonzero(kept)
        self = cls(replace(like, rows=rows, cache=None).cached(), labels[kept], weights[kept])
        if not like.preparation.reads_reports:
            return self
        return self._replace(without_reports=self._replace(inputs=self.inputs.without_reports()))

    @torch.inference_mode()
    def score(self, model: SDGAD) -> ValidationScore:
        outputs = (model(self.inputs[places]) for places in self.inputs.blocks())
        found = torch.cat([each.log_likelihood.mean(0) for each in outputs])
        auroc, ap = ranking_quality(-finite(found).cpu().numpy(), self.labels, self.weights)
        return ValidationScore(auroc, ap, anomalies=int(self.labels.sum()))


def _rounded(frequencies: Floats) -> Ints:
    """To whole numbers with the same running total, so that one in four quarters counts."""
    return np.diff(np.ceil(np.cumsum(frequencies)), prepend=0).astype(np.int64)


def finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise ModelError("Training diverged: the likelihood is no longer finite. Try another seed.")
    return values
