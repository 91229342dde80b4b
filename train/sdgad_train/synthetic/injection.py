"""Synthetic anomalies, as in appendix A.2 of the paper: altered copies of real events.

T redraws the time within the event's part of the split, S redraws the destination, and T-S does
both. Training and validation get only T, so the test part shows how a model meets unseen types.
A copy keeps its original's entities, and has a payee only if its original does.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Ints
from sdgad_core.events.layout import NO_NODE, SECOND, Records
from sdgad_schemas.errors import UserError
from sdgad_train.evaluation.split import Split, SplitRanges, divide

TYPES = ("T", "S", "T-S")
RATE = 0.01

_GRAINS = (60 * SECOND, SECOND, SECOND // 1000)
_MIN_SLOTS = 1000


class Injection(NamedTuple):
    """The new events, each [K], in terms of the rows that were given."""

    originals: Ints  # the row that each one copies
    donors: Ints  # the row whose destination it has
    times: Ints
    types: NDArray[np.str_]


def inject(events: Records, split: Split, rate: float = RATE, seed: int = 0) -> Injection:
    """Copies for `rate` of the events, which may come in any order; their ids are not read.

    Dividing the events and the copies together by `split` puts each copy in its original's part,
    whatever ids they are given.
    """
    random = np.random.default_rng(seed)
    order = np.argsort(events["time"], kind="stable")
    times = events["time"][order]
    tick = int(np.gcd.reduce(np.diff(times)))
    before, after = divide(len(times), split), divide(round(len(times) * (1 + rate)), split)
    found = []
    for name, share, part, grown in zip(SplitRanges._fields, split, before, after, strict=True):
        if not share:
            continue
        count, wanted = len(grown) - len(part), TYPES if name == "test" else TYPES[:1]
        if count < len(wanted):
            raise UserError(
                f"The {name} part has {len(part):,} events, too few for --rate {rate:g} to add "
                "one of each type. Raise --rate or move --split."
            )
        free = _unshared(times, part)
        if not free or times[free[0]] == times[free[-1]]:
            raise UserError(
                f"The {name} part has fewer than two times of its own, so no event can be moved "
                "within it. Check --time and --split."
            )
        originals = order[free.start + random.choice(len(free), count, replace=count > len(free))]
        types = np.resize(np.array(wanted), count)
        temporal, structural = types != "S", types != "T"
        if (unpaid := structural & (events["dst"][originals] == NO_NODE)).any():
            originals[unpaid] = _with_payees(events, order[free], unpaid.sum(), random)
        donors, moved = originals.copy(), events["time"][originals]
        moved[temporal] = move(moved[temporal], times[free[0]], times[free[-1]], tick, random)
        if structural.any():
            donors[structural] = _redirect(events, originals[structural], random)
        found.append((originals, donors, moved, types))
    return Injection._make(np.concatenate(column) for column in zip(*found, strict=True))


def _unshared(times: Ints, part: range) -> range:
    """The part without the times that a neighbor has too, where ids decide what falls in which."""
    start, stop = part.start, part.stop
    if start > 0:
        start = int(np.searchsorted(times, times[start - 1], "right"))
    if stop < len(times):
        stop = int(np.searchsorted(times, times[stop], "left"))
    return range(start, stop)


def move(times: Ints, first: int, last: int, tick: int, random: np.random.Generator) -> Ints:
    """Other times, uniform from `first` to `last`, on the file's grid of `tick`."""
    # Files mix resolutions. A move by whole minutes, or in a short part by whole seconds, keeps
    # the original's finer digits, so that a copy is no more precise than the real events.
    coarse = (math.lcm(tick, grain) for grain in _GRAINS)
    step = next((step for step in coarse if last - first >= _MIN_SLOTS * step), tick)
    steps = random.integers(-((times - first) // step), (last - times) // step)
    return times + step * (steps + (steps >= 0))


def _with_payees(events: Records, rows: Ints, count: int, random: np.random.Generator) -> Ints:
    """Only these can go to another payee: a withdrawal that had one would give itself away."""
    rows = rows[events["dst"][rows] != NO_NODE]
    if not len(rows):
        raise UserError(
            "No event of the test part has a payee, so no copy can be sent to another one. "
            "Check --dst and --split."
        )
    return random.choice(rows, count, replace=count > len(rows))


def _redirect(events: Records, rows: Ints, random: np.random.Generator) -> Ints:
    """For each row, one with another destination: uniform among all but its own endpoints."""
    nodes, donors = np.unique(events["dst"], return_index=True)
    nodes, donors = nodes[nodes != NO_NODE], donors[nodes != NO_NODE]
    src, dst = events["src"][rows], events["dst"][rows]
    if np.any(len(nodes) <= 1 + ((src != dst) & np.isin(src, nodes))):
        raise UserError(
            f"The events have too few destinations ({len(nodes)}) to send a copy to another one. "
            "Check --dst."
        )
    picks, pending = np.empty(len(rows), np.int64), np.ones(len(rows), bool)
    while pending.any():
        picks[pending] = random.integers(len(nodes), size=pending.sum())
        pending = (nodes[picks] == src) | (nodes[picks] == dst)
    return np.asarray(donors[picks])
