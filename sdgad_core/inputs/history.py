"""Both endpoints' last interactions, with what several kinds of input need of them."""

import torch
from torch import Tensor

from sdgad_core.events.layout import SECOND
from sdgad_core.inputs.constants import NEVER
from sdgad_core.inputs.tensors import TensorBatch


class History:
    """Masks are 1 or 0, and [L, 2, N] like the entries. Each is 0 where there is no entry."""

    def __init__(self, batch: TensorBatch, length: int) -> None:
        self.events = batch.events
        self.past, self.present = batch.histories(length)
        self.size = self.present.sum(0)
        self.outgoing = self.past.outgoing * self.present
        self.incoming = self.present - self.outgoing
        # Differences are taken in int64: as float32, a time of today is good to two minutes.
        self.microseconds = self.events.time - self.past.time
        self.ages = seconds(self.microseconds).clamp_(max=NEVER)

    def share(self, mask: Tensor) -> Tensor:
        return mask.sum(-3) / self.size.clamp(min=1)

    def since(self, mask: Tensor) -> Tensor:
        """The log age of the newest entry that `mask` marks."""
        return log_seconds(self.ages.add(1 - mask, alpha=NEVER).amin(-3).clamp_(max=NEVER))

    def age_at(self, places: list[int]) -> Tensor:
        """The log ages of these entries."""
        ages, present = (torch.stack([t[p] for p in places]) for t in (self.ages, self.present))
        return log_seconds(ages.add_(1 - present, alpha=NEVER).clamp_(max=NEVER))


def seconds(microseconds: Tensor) -> Tensor:
    return microseconds.float().clamp_(min=0).div_(SECOND)


def log_seconds(duration: Tensor) -> Tensor:
    return (duration + 1).log_()
