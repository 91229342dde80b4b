"""What descent learns from and is judged on, as inputs on the training device."""

from typing import NamedTuple

import torch
from torch import Tensor

from sdgad_core.errors import ModelError
from sdgad_core.inputs import Inputs, Preparation
from sdgad_core.inputs.tensors import TensorBatch
from sdgad_core.model.sdgad import SDGAD, blocks
from sdgad_train.evaluation.metrics import Floats, Labels, ValidationScore, ranking_quality


class Prepared:
    """Summaries are computed once. Entries would take L times the memory, so they never are."""

    def __init__(self, preparation: Preparation, batch: TensorBatch) -> None:
        self.preparation = preparation
        self.batch = batch
        self._inputs = None
        if not preparation.detailed:
            parts = [preparation(batch[rows]) for rows in blocks(len(batch), batch.device)]
            self._inputs = Inputs.concatenate(parts)

    def __getitem__(self, rows: slice | Tensor) -> Inputs:
        if self._inputs is None:
            return self.preparation.forward(self.batch[rows])
        return self._inputs.rows(rows)


class TrainingSet(NamedTuple):
    """Each class is rows of `prepared`. Either kind of anomaly may have none."""

    prepared: Prepared
    normal: Tensor
    anomalous: Tensor
    corrupted: Tensor
    log_odds: Tensor | None = None  # a teacher's, for every row


class ValidationSet(NamedTuple):
    """Held-out events of both classes."""

    prepared: Prepared
    labels: Labels
    weights: Floats

    @torch.inference_mode()
    def merit(self, model: SDGAD) -> ValidationScore:
        parts = blocks(len(self.labels), self.prepared.batch.device)
        found = torch.cat([model(self.prepared[rows]).log_likelihood.mean(0) for rows in parts])
        auroc, ap = ranking_quality(-finite(found).cpu().numpy(), self.labels, self.weights)
        return ValidationScore(auroc, ap, anomalies=int(self.labels.sum()))


def finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise ModelError("Training diverged: the likelihood is no longer finite. Try another seed.")
    return values
