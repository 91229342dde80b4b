"""Boosted trees for the network to imitate. They serve only in training: no bundle holds them."""

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits
from torch import Tensor

from sdgad_core.inputs import Inputs
from sdgad_core.inputs.scaling import PIECES
from sdgad_core.model import blocks
from train.material import Lessons

_PER_CLASS = 40_000


def log_odds(lessons: Lessons) -> Tensor:
    """That each row of `lessons.prepared` is an anomaly, up to a constant. Torch's seed decides."""
    prepared = lessons.prepared
    normal, anomalous = (
        rows[torch.randperm(len(rows))[:_PER_CLASS]] for rows in (lessons.normal, lessons.anomalous)
    )
    trees = HistGradientBoostingClassifier(
        max_iter=100,
        learning_rate=0.15,
        max_leaf_nodes=16,
        min_samples_leaf=100,
        l2_regularization=50,
        max_features=0.1,
        max_bins=63,
        early_stopping=False,
        random_state=int(torch.randint(2**31, ())),
    )
    rows, device = torch.cat([normal, anomalous]), prepared.batch.device
    # Scikit-learn would take every core, the scorers' too.
    with threadpool_limits(1, "openmp"):
        trees.fit(_columns(prepared[rows]), np.arange(len(rows)) >= len(normal))
        parts = blocks(len(prepared.batch), device)
        found = [trees.decision_function(_columns(prepared[part])) for part in parts]
    return torch.from_numpy(np.concatenate(found)).to(device)


def _columns(inputs: Inputs) -> NDArray[np.float32]:
    """[N, columns]. Trees make their own cuts, so each input's pieces are put together again."""
    sides = (*inputs.event, *inputs.context)
    return torch.cat([torch.stack(side.chunk(PIECES, 1)).sum(0) for side in sides], 1).cpu().numpy()
