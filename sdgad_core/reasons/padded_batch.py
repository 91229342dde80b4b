"""Flagged events with their histories as dense arrays, to be examined and altered."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Ints, Mask
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import INCOMING, MARKED, OUTGOING, SRC, Records

Places = NDArray[np.intp]

_EARLIEST = np.iinfo(np.int64).min


@dataclass(frozen=True)
class PaddedBatch:
    """Events that each own their histories, so that altering one touches no other."""

    events: Records  # [N] of Layout.event
    contexts: Records  # [N, len(Layout.roles)] of Layout.context
    past: Records  # [N, roles, L] of Layout.entry, newest last, padded in front
    present: Mask  # [N, roles, L]

    @classmethod
    def of(cls, batch: Batch, length: int, roles: int) -> "PaddedBatch":
        """Only the first `roles` keep their histories."""
        back = np.arange(length, 0, -1)
        stop, size = (batch.contexts[field][:, :roles, None] for field in ("stop", "size"))
        entries = batch.entries if len(batch.entries) else np.zeros(1, batch.entries.dtype)
        past = entries.take(stop - back, mode="clip")
        return cls(batch.events, batch.contexts, past, back <= size)

    @property
    def roles(self) -> range:
        return range(self.past.shape[1])

    @property
    def sent(self) -> Mask:
        """[N, L]: the entries in which the source was the source too."""
        sent: Mask = self.present[:, SRC] & self.past["outgoing"][:, SRC]
        return sent

    def ages(self, role: int) -> Ints:
        """[N, L], and 0 where there is no entry."""
        ages = self.events["time"][:, None] - self.past["time"][:, role]
        return np.where(self.present[:, role], ages, 0)

    def with_payer(self, role: int) -> Mask:
        """[N, L]: the entries whose counterparty is the event's source."""
        met: Mask = self.past["peer"][:, role] == self.events["src"][:, None]
        return met & self.present[:, role]

    def copy(self, rows: Places) -> "PaddedBatch":
        return PaddedBatch(*(array.take(rows, axis=0) for array in vars(self).values()))

    def batch(self, rows: Places) -> Batch:
        """Its events are copies. Rows may repeat, and then share their entries."""
        contexts = self.contexts.take(rows, axis=0)
        _, roles, length = self.past.shape
        stop, size = contexts["stop"], contexts["size"]
        stop[:, :roles] = (roles * rows[:, None] + np.arange(roles) + 1) * length
        size[:, :roles] = self.present.sum(-1)[rows]
        stop[:, roles:] = size[:, roles:] = 0
        return Batch(self.events.take(rows), contexts, self.past.ravel())

    def move(self, at: Places, role: int, times: Ints) -> None:
        """Gives a node's entries these [T, L] times, and its newest reported events with them.

        One that is not among the entries moves only to stay before what followed it.
        """
        reports = self.contexts["reports"][:, role]
        if reports["counts"][at].any():
            old, new = self.past["time"][at, role, None], times[:, None]
            latest = reports["latest"][at, :, None]  # [T, direction, 1]
            itself = self._marked(at, role)[:, None] & (old == latest)
            later = self.present[at, role, None] & (old > latest)
            bound = np.where(later, new, self.events["time"][at, None, None]).min(-1)
            moved = np.where(itself, new, _EARLIEST).max(-1)
            reports["latest"][at] = np.where(itself.any(-1), moved, bound.clip(max=latest[..., 0]))
        self.past["time"][at, role] = times

    def sort(self, at: Places, role: int) -> None:
        """Puts a node's entries back in the order of their times, each with its mark."""
        times = np.where(self.present[at, role], self.past["time"][at, role], _EARLIEST)
        order = times.argsort(kind="stable")
        self.past[at, role] = self.past[at[:, None], role, order]
        newest = np.take_along_axis(self._marked(at, role), order, -1)[:, ::-1][:, :MARKED]
        self.contexts["reports"]["marks"][at, role] = newest @ (1 << np.arange(newest.shape[1]))

    def mirror(self, at: Places, role: int, payments: Mask) -> None:
        """Makes a node one that has seen these [T, L] of the source's payments, and nothing else.

        Its reports stay, since they are a reason of their own.
        """
        order = payments.argsort(kind="stable")
        past = self.past[at[:, None], SRC, order]
        past["peer"], past["outgoing"] = self.events["src"][at, None], False
        self.past[at, role], self.present[at, role] = past, np.sort(payments)

        payer, node = self.contexts[at, SRC], self.contexts[:, role]
        share = payments.sum(-1) / self.sent[at].sum(-1).clip(1)
        node["counts"][at, INCOMING] = payer["counts"][:, OUTGOING] * share[:, None]
        node["counts"][at, OUTGOING] = 0
        node["first_seen"][at] = np.where(share > 0, payer["first_seen"], self.events["time"][at])
        node["mean"][at], node["spread"][at] = payer["mean"], payer["spread"]

    def _marked(self, at: Places, role: int) -> Mask:
        """[T, L]: the entries that were reported."""
        back = np.arange(self.past.shape[-1])[::-1].clip(max=MARKED)
        marks = self.contexts["reports"]["marks"][at, role, None].astype(np.int64)
        marked: Mask = (marks >> back & 1 == 1) & self.present[at, role]
        return marked
