"""How busy an endpoint is at each horizon, how old it is, and the rhythm of its interactions."""

import torch

from sdgad_core.inputs.constants import FEW, LOOKS_BACK, PAUSE
from sdgad_core.inputs.history import History, log_seconds, seconds
from sdgad_core.inputs.shapes import Columns, Summary


def summary(history: History) -> Summary:
    events, past, present = history.events, history.past, history.present
    # Each entry but the newest is followed by a gap. The newest adds a 0, so none is ever empty.
    followed = torch.cat([present[:-1], torch.zeros_like(present[:1])])
    lengths = seconds(past.time.diff(dim=0, append=past.time[-1:])).mul_(followed)
    gaps = log_seconds(lengths)
    pairs = (history.size - 1).clamp_(min=1)
    usual_gap = gaps.sum(0) / pairs
    context = {
        "velocity": (events.counts + FEW).log_(),
        "known": present[-1],
        "life": log_seconds(seconds(events.time - events.first_seen)),
        "ages": history.age_at([-back for back in LOOKS_BACK if back <= len(present)]),
        "since_sent": history.since(history.outgoing),
        "since_received": history.since(history.incoming),
        "last_was_sent": history.outgoing[-1],
        "share_sent": history.share(history.outgoing),
        "last_gaps": gaps[-3:-1],
        "usual_gap": usual_gap,
        # Not the standard deviation, whose square root magnifies rounding near 0.
        "gap_deviation": (gaps - usual_gap).abs_().mul_(followed).sum(0) / pairs,
        "longest_gap": gaps.amax(0),
        "simultaneous": (followed - gaps.sign()).sum(0) / pairs,
        # Not by the logarithm, whose last bit differs between devices.
        "pauses": (lengths >= PAUSE).sum(0) / pairs,
    }
    return Summary({}, context)


def entries(history: History) -> Columns:
    """Durations are about -1 for an instant, 0 for ten minutes and 1 for a week."""
    gaps = history.past.time.diff(dim=0, append=history.events.time.expand(1, 2, -1))
    return {
        "present": history.present,
        "outgoing": history.outgoing,
        "age": log_seconds(history.ages) / 6.5 - 1,
        "gap": log_seconds(seconds(gaps)) / 6.5 - 1,
    }
