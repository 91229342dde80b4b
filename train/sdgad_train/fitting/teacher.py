"""Boosted trees on the model's inputs. They serve only in training: no bundle holds them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits
from torch import Tensor

from sdgad_core.inputs import Inputs
from sdgad_core.inputs.scaling import PIECES
from sdgad_train.evaluation.metrics import Floats, Labels
from sdgad_train.fitting.datasets import TrainingSet
from sdgad_train.fitting.examples import Positions

_PER_CLASS = 40_000
_BLOCK = 1024
# Trees that are imitated on the rows that they learnt from must not know those by heart.
_SMOOTH = {
    "max_iter": 100,
    "learning_rate": 0.15,
    "max_leaf_nodes": 16,
    "min_samples_leaf": 100,
    "l2_regularization": 50,
    "max_features": 0.1,
    "max_bins": 63,
    "early_stopping": False,
}
_EXAMINED = {
    "max_iter": 400,
    "learning_rate": 0.08,
    "max_leaf_nodes": 8,
    "l2_regularization": 10,
    "max_features": 0.3,
    "max_bins": 127,
    "early_stopping": True,
    "n_iter_no_change": 30,
}


class Classes(NamedTuple):
    """Rows of a batch."""

    normal: Positions
    anomalous: Positions

    @property
    def rows(self) -> Positions:
        return np.concatenate(self)

    @property
    def labels(self) -> Labels:
        return np.repeat(np.array([0, 1], np.float32), [len(rows) for rows in self])

    @property
    def odds(self) -> float:
        return len(self.anomalous) / len(self.normal)


class Teacher:
    """With an exam, it learns for as long as it gains there."""

    def __init__(
        self, inputs: Callable[[Tensor], Inputs], seed: int, lessons: Classes, exam: Classes | None
    ) -> None:
        self._inputs, self._prior_odds = inputs, lessons.odds
        settings = _EXAMINED if exam else _SMOOTH
        self._trees = HistGradientBoostingClassifier(**settings, random_state=seed % 2**32)
        held_out = {"X_val": self._columns(exam.rows), "y_val": exam.labels} if exam else {}
        columns = self._columns(lessons.rows)
        # Scikit-learn would take every core, the scorers' too.
        with threadpool_limits(1, "openmp"):
            self._trees.fit(columns, lessons.labels, **held_out)

    def log_odds(self, rows: Positions) -> Floats:
        """Of an anomaly, among events with the lessons' share of them."""
        with threadpool_limits(1, "openmp"):
            found = [self._trees.decision_function(self._columns(part)) for part in _blocks(rows)]
        return np.concatenate(found)

    def likelihood_ratios(self, rows: Positions) -> Floats:
        return np.exp(self.log_odds(rows)) / self._prior_odds

    def _columns(self, rows: Positions) -> NDArray[np.float32]:
        """[N, columns]. Trees make their own cuts, so each input's pieces are joined again."""
        found = []
        for part in _blocks(rows):
            event, context, *_ = self._inputs(torch.from_numpy(part))
            joined = [torch.stack(side.chunk(PIECES, 1)).sum(0) for side in (*event, *context)]
            found.append(torch.cat(joined, 1).cpu().numpy())
        return np.concatenate(found)


def log_odds(lessons: TrainingSet) -> Tensor:
    """That each row of `lessons.prepared` is an anomaly, up to a constant. Torch's seed decides."""
    prepared, classes = lessons.prepared, (lessons.normal.cpu(), lessons.anomalous.cpu())
    drawn = Classes(*(rows[torch.randperm(len(rows))[:_PER_CLASS]].numpy() for rows in classes))
    teacher = Teacher(prepared.__getitem__, int(torch.randint(2**31, ())), drawn, exam=None)
    found = teacher.log_odds(np.arange(len(prepared.batch)))
    return torch.from_numpy(found).to(prepared.batch.device)


def _blocks(rows: Positions) -> list[Positions]:
    return np.array_split(rows, len(rows) // _BLOCK + 1)
