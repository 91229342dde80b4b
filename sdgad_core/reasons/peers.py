"""Strangers, at an account that keeps to those it knows: one of them, or a run."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats, Mask
from sdgad_core.events.layout import DST, SRC
from sdgad_core.reasons.candidates import Candidates, ReasonKind, facts, run_facts
from sdgad_core.reasons.padded_batch import PaddedBatch, Places
from sdgad_core.reasons.unusual import RARE, SURPRISE, run_surprise, support_of

_SHORTEST_RUN = 2
_ONE_MEETING = 2  # entries
_TIMES_AS_MANY = 2  # a long run can be significant and yet differ too little to tell of


def strangers(batch: PaddedBatch) -> Iterator[Candidates]:
    """Only where the endpoints are strangers themselves, as far as each one's history goes."""
    peers, present = batch.past["peer"], batch.present
    unmet = ~((peers == _others(batch)[..., None]) & present).any(-1)  # [N, 2]
    earlier = present.cumsum(-1)
    first, novelty = _novelty(peers, present)

    lone = unmet.all(1)
    for side in (SRC, DST):
        runs = _runs(side, unmet[:, side], first[:, side], earlier[:, side], novelty[:, side])
        yield runs
        lone[runs.rows] = False  # a run says as much, and more

    events, chance = earlier[:, SRC, -1], novelty[:, SRC, -1]
    rows = np.flatnonzero(lone & (chance <= RARE))
    found = facts(len(rows), place=DST, unusual_for=SRC, share=chance[rows], out_of=events[rows])
    yield Candidates(ReasonKind.COUNTERPARTY, rows, found, _acquaint)


def _novelty(peers: NDArray[np.int64], present: Mask) -> tuple[Mask, Floats]:
    """Whether each entry is the first with its peer, and by then the chance that the next is new.

    As Good and Turing do, it counts the peers that were met only once. A repeat that comes at
    once, such as a refund, belongs to the same meeting.
    """
    entry = np.arange(peers.shape[-1])
    same = (peers[..., None] == peers[..., None, :]) & present[..., None, :]
    since = entry - same.argmax(-1)
    first, again = (since == 0) & present, (since > _ONE_MEETING) & present
    second = again & ((same & again[..., None, :]).argmax(-1) == entry)
    return first, (first.cumsum(-1) - second.cumsum(-1) + 1) / (present.cumsum(-1) + 1)


def _runs(
    side: int, unmet: Mask, first: Mask, earlier: NDArray[np.int64], novelty: Floats
) -> Candidates:
    """Column j stands for the run of the event and of the entries after entry j."""
    run = np.arange(first.shape[1], 0, -1)
    new = first.sum(-1, keepdims=True) - first.cumsum(-1) + 1
    notable = (new >= _SHORTEST_RUN) & (new >= _TIMES_AS_MANY * novelty * run)
    evidence = run_surprise(new, run, novelty, earlier) * (notable & unmet[:, None])
    rows = np.flatnonzero(evidence.max(-1) > SURPRISE)
    last = evidence[rows].argmax(-1)
    known = earlier[rows, last]

    def undo(copies: PaddedBatch, at: Places, which: Places) -> None:
        """The peers from before the run come round again."""
        entry, end = np.arange(len(run)), last[which, None]
        source = np.where(entry > end, end - (entry - end) % known[which, None], entry)
        peers = copies.past["peer"]
        peers[at, side] = np.take_along_axis(peers[at, side], source, -1)
        _acquaint(copies, at, which)

    found = run_facts(side, new[rows, last], run[last], novelty[rows, last])
    return Candidates(ReasonKind.NEW_PEERS, rows, found, undo)


def _acquaint(copies: PaddedBatch, at: Places, _which: Places) -> None:
    """In each endpoint's history, the other takes the place of the commonest peer."""
    peers = copies.past["peer"][at]
    support = support_of(peers[..., None] == peers[..., None, :], copies.present[at])
    favourite = np.take_along_axis(peers, support.argmax(-1, keepdims=True), -1)
    copies.past["peer"][at] = np.where(peers == favourite, _others(copies)[at, :, None], peers)


def _others(batch: PaddedBatch) -> NDArray[np.int64]:
    return np.column_stack([batch.events["dst"], batch.events["src"]])
