"""An event's devices, cards and the like: how old and busy each is, and whom it has served.

They describe the event, so they stand among the payer's columns, and the payee's are 0.
"""

import numpy as np
from numpy import float32

from sdgad_core.compiling import vectorised
from sdgad_core.events.layout import DAY, HOUR, INCOMING, NO_NODE, SECOND, SRC
from sdgad_core.inputs.activity import FEW, HORIZON_NAMES
from sdgad_core.inputs.family import Family, numbered
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.inputs.histories import EventBlock, Ints, Singles, Spans, int64, log1p, since

# Counts and ages are logarithms. Payers are counted in the history, and without this one.
EVENT = (
    *(f"uses_{horizon}" for horizon in HORIZON_NAMES),
    "absent",
    "used_before",
    "first_used",
    "last_used",
    "other_payers_hour",
    "other_payers_day",
    "other_payers",
    "served_payer",
    "since_served_payer",
    "share_served_payer",
)
_AT = numbered(EVENT)


def _summarise(block: EventBlock, fitted: Fitted, out: Singles) -> None:
    own = block.entities
    out = of_payer(out, own)
    out[: len(HORIZON_NAMES)] = np.log(own.contexts["counts"][..., INCOMING, :].T + float32(FEW))
    life = own.windows.now - own.contexts["first_seen"].T.copy()
    _fill(out, own.windows, own.nodes, life, block.nodes[SRC], own.entries.peer)


def of_payer(out: Singles, entities: EventBlock) -> Singles:
    """[columns, entities, N]: the part of a family's summary that is filled."""
    return out.reshape(-1, len(entities.nodes), *out.shape[1:])[:, :, SRC]


@vectorised
def _fill(out: Singles, windows: Spans, nodes: Ints, life: Ints, payers: Ints, peer: Ints) -> None:
    firsts, stops, now, time = windows
    for e, n in np.ndindex(stops.shape):
        first, stop, payer = int64(firsts[e, n]), int64(stops[e, n]), payers[n]
        served, last, hour, day, others = 0, -1, 0, 0, 0
        for entry in range(first, stop):
            if peer[entry] == payer:
                served, last = served + 1, entry
                continue
            again = 0
            for later in range(entry + 1, stop):
                again += peer[later] == peer[entry]
            if not again:
                age = now[n] - time[entry]
                hour, day, others = hour + (age <= HOUR), day + (age <= DAY), others + 1

        out[_AT.absent, e, n] = nodes[e, n] == NO_NODE
        out[_AT.used_before, e, n] = stop > first
        out[_AT.first_used, e, n] = log1p(max(float32(life[e, n]), float32(0)) / float32(SECOND))
        out[_AT.last_used, e, n] = since(now[n], time, stop - 1 if stop > first else -1)
        out[_AT.other_payers_hour, e, n] = log1p(hour)
        out[_AT.other_payers_day, e, n] = log1p(day)
        out[_AT.other_payers, e, n] = log1p(others)
        out[_AT.served_payer, e, n] = served > 0
        out[_AT.since_served_payer, e, n] = since(now[n], time, last)
        out[_AT.share_served_payer, e, n] = served / max(stop - first, 1)


FAMILY = Family(_summarise, EVENT, per_feature="entities")
