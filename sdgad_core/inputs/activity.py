"""How busy an endpoint is at each horizon, how old it is, and the rhythm of its interactions."""

import numpy as np
from numpy import float32

from sdgad_core.compiling import vectorised
from sdgad_core.events.layout import SECOND
from sdgad_core.inputs.family import Family, numbered
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.inputs.histories import (
    NEVER,
    EventBlock,
    Flags,
    Ints,
    Singles,
    Spans,
    int64,
    log1p,
    seconds,
    since,
)

PAUSE = 1799  # seconds: a gap of half an hour ends a session
_LOOKS_BACK = (1, 2, 3, 4, 8, 16, 32)
HORIZON_NAMES = ("5min", "hour", "day", "week", "month", "ever")  # those of a context's counts
# Under a logarithm, this is where a decayed count fades into "none". It also absorbs denormals.
FEW = 0.1

# Counts, ages and gaps are logarithms.
CONTEXT = (
    *(f"{direction}_{horizon}" for horizon in HORIZON_NAMES for direction in ("received", "sent")),
    "known",
    "life",
    *(f"age_{back}" for back in _LOOKS_BACK),  # of the newest entry, and of those further back
    "since_sent",
    "since_received",
    "last_was_sent",
    "share_sent",
    "gap_before_last",
    "last_gap",
    "usual_gap",
    "gap_deviation",  # not the standard deviation, whose square root magnifies rounding near 0
    "longest_gap",
    "simultaneous",  # the share of gaps that are 0
    "pauses",
)
_AT = numbered(CONTEXT)


def _summarise(block: EventBlock, fitted: Fitted, out: Singles) -> None:
    counts, entries = block.contexts["counts"].T.reshape(-1, *out.shape[1:]), block.entries
    np.log(counts + float32(FEW), out=out[_AT.received_5min : _AT.sent_ever + 1])
    life = block.windows.now - block.contexts["first_seen"].T.copy()
    _fill(out, block.windows, life, entries.gaps, entries.log_gaps, entries.outgoing)


@vectorised
def _fill(
    out: Singles, windows: Spans, life: Ints, gaps: Singles, log_gaps: Singles, outgoing: Flags
) -> None:
    firsts, stops, now, time = windows
    for role, n in np.ndindex(stops.shape):
        first, stop = int64(firsts[role, n]), int64(stops[role, n])
        size = stop - first
        sent, last_sent, last_received = 0, -1, -1
        for entry in range(first, stop):
            sent += outgoing[entry]
            last_sent = max(last_sent, entry if outgoing[entry] else -1)
            last_received = max(last_received, -1 if outgoing[entry] else entry)

        pairs, between = max(size - 1, 1), range(first, stop - 1)
        simultaneous = pauses = 0
        total, deviation, longest = 0.0, 0.0, float32(0)
        for entry in between:
            total, longest = total + log_gaps[entry], max(longest, gaps[entry])
            simultaneous += gaps[entry] == 0
            pauses += gaps[entry] >= float32(PAUSE)
        mean = total / pairs
        for entry in between:
            deviation += abs(log_gaps[entry] - mean)

        out[_AT.known, role, n] = size > 0
        out[_AT.life, role, n] = log1p(max(float32(life[role, n]), float32(0)) / float32(SECOND))
        for place, back in enumerate(_LOOKS_BACK):
            entry = stop - back if back <= size else -1
            out[_AT.age_1 + place, role, n] = since(now[n], time, entry)
        out[_AT.since_sent, role, n] = since(now[n], time, last_sent)
        out[_AT.since_received, role, n] = since(now[n], time, last_received)
        out[_AT.last_was_sent, role, n] = last_sent > last_received
        out[_AT.share_sent, role, n] = sent / max(size, 1)
        out[_AT.gap_before_last, role, n] = log_gaps[stop - 3] if size > 2 else 0
        out[_AT.last_gap, role, n] = log_gaps[stop - 2] if size > 1 else 0
        out[_AT.usual_gap, role, n] = mean
        out[_AT.gap_deviation, role, n] = deviation / pairs
        out[_AT.longest_gap, role, n] = log1p(longest)
        out[_AT.simultaneous, role, n] = simultaneous / pairs
        out[_AT.pauses, role, n] = pauses / pairs


def _duration(length: Singles) -> Singles:
    """About -1 for an instant, 0 for ten minutes and 1 for a week."""
    return np.log(length + 1) / 6.5 - 1


FAMILY = Family(
    _summarise,
    context=CONTEXT,
    entries={
        "present": lambda block, _: block.present,
        "outgoing": lambda block, _: block.past(block.entries.outgoing),
        "age": lambda block, _: _duration(seconds(block.ages).clip(0, NEVER)),
        # To the next entry or, from the newest, to the event.
        "gap": lambda block, _: _duration(seconds(-np.diff(block.ages, axis=0, append=0))),
    },
    min_history={f"age_{back}": back for back in _LOOKS_BACK}
    | {"last_gap": 2, "gap_before_last": 3},
)
