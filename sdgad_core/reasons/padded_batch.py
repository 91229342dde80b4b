"""Flagged events with their histories as dense arrays, to be examined and altered."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Mask
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import SRC, Records

Places = NDArray[np.intp]


@dataclass(frozen=True)
class PaddedBatch:
    """Events that each own their histories, so that altering one touches no other."""

    events: Records  # [N] of Layout.event
    contexts: Records  # [N, roles] of Layout.context
    past: Records  # [N, roles, L] of Layout.entry, newest last, padded in front
    present: Mask  # [N, roles, L]

    @classmethod
    def of(cls, batch: Batch, length: int) -> "PaddedBatch":
        back = np.arange(length, 0, -1)
        stop, size = batch.contexts["stop"][..., None], batch.contexts["size"][..., None]
        entries = batch.entries if len(batch.entries) else np.zeros(1, batch.entries.dtype)
        past = entries.take(stop - back, mode="clip")
        return cls(batch.events, batch.contexts, past, back <= size)

    @property
    def sent(self) -> Mask:
        """[N, L]: the entries in which the source was the source too."""
        sent: Mask = self.present[:, SRC] & self.past["outgoing"][:, SRC]
        return sent

    @property
    def ages(self) -> NDArray[np.int64]:
        """[N, roles, L], and 0 where there is no entry."""
        return np.where(self.present, self.events["time"][:, None, None] - self.past["time"], 0)

    def copy(self, rows: Places) -> "PaddedBatch":
        return PaddedBatch(*(array.take(rows, axis=0) for array in vars(self).values()))

    def batch(self, rows: Places) -> Batch:
        """Its events are copies. Rows may repeat, and then share their entries."""
        contexts = self.contexts.take(rows, axis=0)
        _, roles, length = self.past.shape
        contexts["stop"] = (roles * rows[:, None] + np.arange(roles) + 1) * length
        contexts["size"] = self.present.sum(-1)[rows]
        return Batch(self.events.take(rows), contexts, self.past.ravel())
