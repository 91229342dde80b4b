"""Categorical features: how common and how risky a value is, and whether the endpoint uses it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sdgad_core.inputs.constants import NAMED
from sdgad_core.inputs.history import History
from sdgad_core.inputs.shapes import Columns, Summary

_VOCABULARY = 512  # values kept for each feature; all others share one more place
_MIN_COUNT = 10
_PRIOR_ANOMALIES = 3.0  # draws a rare value's risk toward the average


class CategoricalInputs(nn.Module):
    """A missing value, whose hash is 0, is a value like any other."""

    hashes: Tensor  # [C, _VOCABULARY], ascending
    ranks: Tensor  # [C, _VOCABULARY]: each hash's place in the tables, commonest first
    rarity: Tensor  # [C, _VOCABULARY + 1]
    risk: Tensor  # [C, _VOCABULARY + 1]

    def __init__(self, features: int) -> None:
        super().__init__()
        shape = (features, _VOCABULARY)
        self.register_buffer("hashes", torch.full(shape, torch.iinfo(torch.int64).max))
        self.register_buffer("ranks", torch.full(shape, _VOCABULARY))
        self.register_buffer("rarity", torch.zeros(features, _VOCABULARY + 1))
        self.register_buffer("risk", torch.zeros(features, _VOCABULARY + 1))

    def fit(self, values: Tensor, anomalous: Tensor) -> None:
        """`values` is [C, N]. Risk is the log ratio of a value's anomalies to those expected."""
        for feature, column in enumerate(values):
            hashes, counts = column.unique(return_counts=True)
            commonest = counts.argsort(descending=True, stable=True)[:_VOCABULARY]
            kept, ranks = hashes[commonest[counts[commonest] >= _MIN_COUNT]].sort()
            self.hashes[feature, : len(kept)] = kept
            self.ranks[feature, : len(kept)] = ranks

        for feature, ranks in enumerate(self.look_up(values)):
            counts = ranks.bincount(minlength=_VOCABULARY + 1)
            found = ranks[anomalous].bincount(minlength=_VOCABULARY + 1)
            expected = counts * anomalous.float().mean()
            self.rarity[feature] = (len(ranks) / (counts + 1)).log()
            self.risk[feature] = ((found + _PRIOR_ANOMALIES) / (expected + _PRIOR_ANOMALIES)).log()

    def vocabulary(self) -> NDArray[np.int64]:
        return self.hashes.cpu().numpy()

    def forward(self, history: History) -> Summary:
        rank = self.look_up(history.events.categorical)  # [C, N]
        same = _same(history)
        event = {
            "rarity": self.rarity.gather(1, rank)[:, None],
            "risk": self.risk.gather(1, rank)[:, None],
            "named": rank[:, None] == torch.arange(NAMED, device=rank.device).view(-1, 1, 1, 1),
            "share_same": history.share(same),
            "last_was_same": same[:, -1],
            "since_same": history.since(same),
        }
        return Summary(event, {})

    def entries(self, history: History) -> Columns:
        past = history.past.categorical
        risk = self.risk.gather(1, self.look_up(past.flatten(1))).view(past.shape)
        return {"same": _same(history), "risk": risk / 3}

    def look_up(self, values: Tensor) -> Tensor:
        places = torch.searchsorted(self.hashes, values.contiguous()).clamp_(max=_VOCABULARY - 1)
        known = self.hashes.gather(1, places) == values
        return self.ranks.gather(1, places).where(known, _VOCABULARY)


def _same(history: History) -> Tensor:
    """[C, L, 2, N]: the entries that have the event's value."""
    return (history.past.categorical == history.events.categorical[:, None, None]) * history.present
