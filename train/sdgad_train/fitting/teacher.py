"""Boosted trees on the model's inputs. They serve only in training: no bundle holds them."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from sdgad_core.arrays import Floats
from sdgad_core.inputs.scaling import PIECES
from sdgad_train.evaluation.metrics import Labels
from sdgad_train.fitting.datasets import InputDataset, TrainingSet
from sdgad_train.fitting.examples import Positions

_PER_CLASS = 40_000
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
_EARLY_STOPPING = {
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
    """Places in a dataset."""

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
    """With a validation set, it learns for as long as it gains there."""

    def __init__(
        self, inputs: InputDataset, seed: int, training: Classes, validation: Classes | None
    ) -> None:
        self._inputs, self._prior_odds = inputs, training.odds
        settings, held_out = _SMOOTH, {}
        if validation:
            settings = _EARLY_STOPPING
            held_out = {"X_val": self._columns(validation.rows), "y_val": validation.labels}
        self._trees = HistGradientBoostingClassifier(**settings, random_state=seed % 2**32)
        # Scikit-learn would take every core, the scorers' too.
        with threadpool_limits(1, "openmp"):
            self._trees.fit(self._columns(training.rows), training.labels, **held_out)

    def log_odds(self, rows: Positions) -> Floats:
        """Of an anomaly, among events with the training set's share of them."""
        blocks = map(self._columns, self._inputs.blocks(rows))
        with threadpool_limits(1, "openmp"):
            return np.concatenate([self._trees.decision_function(block) for block in blocks])

    def likelihood_ratios(self, rows: Positions) -> Floats:
        return np.exp(self.log_odds(rows)) / self._prior_odds

    def _columns(self, rows: Positions) -> NDArray[np.float32]:
        """[N, columns]. Trees make their own cuts, so each input's pieces are joined again."""
        found = []
        for places in self._inputs.blocks(rows):
            event, context, *_ = self._inputs[places]
            endpoints = (*event.unbind(1), *context.unbind(1))
            joined = [torch.stack(columns.chunk(PIECES)).sum(0) for columns in endpoints]
            found.append(torch.cat(joined).T.contiguous().cpu().numpy())
        return np.concatenate(found)


def taught(training: TrainingSet) -> TrainingSet:
    """With the odds that each event is an anomaly, up to a constant. Torch's seed decides."""
    inputs, classes = training.inputs, map(training.repeated, (training.normal, training.anomalous))
    drawn = Classes(*(rows[torch.randperm(len(rows))[:_PER_CLASS].numpy()] for rows in classes))
    teacher = Teacher(inputs, int(torch.randint(2**31, ())), drawn, validation=None)
    log_odds = torch.from_numpy(teacher.log_odds(np.arange(len(inputs.rows)))).to(inputs.device)
    blanked = training.without_reports and taught(training.without_reports)
    return training._replace(log_odds=log_odds, without_reports=blanked)
