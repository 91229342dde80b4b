"""An account that used to both send and receive, and lately does little but one of them."""

import numpy as np

from sdgad_core.events.layout import INCOMING, OUTGOING, SRC
from sdgad_core.reasons.cases import Cases, Places
from sdgad_core.reasons.findings import Findings, Subject, facts
from sdgad_core.reasons.unusual import SURPRISE, run_surprise

_SPELL = 2  # events come in spells of one direction, so this many count as one piece of evidence
_SHORTEST_RUN = 8
_FEWER = 4  # times as few events in the other direction as before
_BOTH_WAYS = 0.25  # the least share of the other direction that makes it a habit


def direction(cases: Cases, side: int) -> Findings:
    """The ordinary endpoint sends and receives in turn, in the same proportion as before."""
    present, way = cases.present[:, side], OUTGOING if side == SRC else INCOMING
    alike = (cases.past["outgoing"][:, side] == way) & present
    lifetime = cases.contexts["counts"][:, side, :, -1].round().astype(np.float64)

    # Column j stands for the run of entries from j on, which is held against all before it.
    run, hits = np.arange(alike.shape[1], 0, -1), alike[:, ::-1].cumsum(-1)[:, ::-1]
    before = np.maximum(lifetime.sum(-1, keepdims=True) - run, 0)
    usual = ((lifetime[:, way, None] - hits).clip(0, before) + 1) / (before + 1)
    telling = (1 - usual >= _BOTH_WAYS) & (_FEWER * (run - hits) <= (1 - usual) * run)
    evidence = (
        run_surprise(hits, run, usual, before)
        / _SPELL
        * (present & telling & (run >= _SHORTEST_RUN))
    )
    rows = np.flatnonzero(evidence.max(-1) > SURPRISE)
    start = evidence[rows].argmax(-1)
    shares = usual[rows, start]

    def undo(copies: Cases, at: Places, which: Places) -> None:
        share, outgoing = shares[which, None], copies.past["outgoing"]
        same_way = np.floor(run * share) > np.floor((run - 1) * share)
        in_run = run <= run[start[which], None]
        outgoing[at, side] = np.where(in_run, same_way == way, outgoing[at, side])
        counts = copies.contexts["counts"]
        both = counts[at, side].sum(1)
        counts[at, side, way], counts[at, side, 1 - way] = both * share, both * (1 - share)

    found = facts(
        len(rows),
        place=side,
        unusual_for=side,
        value=hits[rows, start] / run[start],
        usual=shares,
        expected=shares,
        times=hits[rows, start],
        out_of=run[start],
    )
    return Findings(Subject.DIRECTION, rows, found, undo)
