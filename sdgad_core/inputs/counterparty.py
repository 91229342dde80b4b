"""Whether and when payer and payee have met, and how their circles of peers look and overlap."""

import numpy as np

from sdgad_core.compiling import compiled, vectorised
from sdgad_core.events.layout import NO_NODE
from sdgad_core.inputs.family import Family, numbered
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.inputs.histories import EventBlock, Flags, Ints, Singles, Spans, int64, log1p, since

_CIRCLE = 12  # the newest entries whose peers are all compared with each other
# 31 bits of a hash tell a few dozen peers apart, and leave -1 free to stand for no entry.
_LOW_BITS = 2**31 - 1

# Counts and ages are logarithms.
EVENT = (
    "met",
    "sent_to_other",
    "received_from_other",
    "since_sent_to_other",
    "since_received_from_other",
    "since_first_meeting",
    "share_met",
    "met_last",
    "met_lately",  # 1 / k, where they last met k entries back
    "shared_peers",
    "to_itself",
    "to_nobody",
)
CONTEXT = ("distinct_peers", "repeated_peers")
_AT = numbered(EVENT + CONTEXT)


def _summarise(block: EventBlock, fitted: Fitted, out: Singles) -> None:
    _fill(out, block.windows, block.nodes, block.entries.peer, block.entries.outgoing)


@vectorised
def _fill(out: Singles, windows: Spans, nodes: Ints, peer: Ints, outgoing: Flags) -> None:
    firsts, stops, now, time = windows
    distinct, shared = _circles(windows, peer)
    for role, n in np.ndindex(2, len(now)):
        first, stop, other = int64(firsts[role, n]), int64(stops[role, n]), nodes[1 - role, n]
        size = stop - first
        sent = received = repeats = 0
        oldest, last_sent, last_received = stop, -1, -1
        for entry in range(first, stop):
            met = peer[entry] == other
            to, back = met & outgoing[entry], met & ~outgoing[entry]
            sent, received = sent + to, received + back
            oldest = min(oldest, entry if met else oldest)
            last_sent = max(last_sent, entry if to else -1)
            last_received = max(last_received, entry if back else -1)
        for entry in range(first, stop - 1):
            repeats += (peer[entry] ^ peer[entry + 1]) & _LOW_BITS == 0

        last = max(last_sent, last_received)
        lately = 1 / (stop - last) if last >= 0 else 0.0
        out[_AT.met, role, n] = last >= 0
        out[_AT.sent_to_other, role, n] = log1p(sent)
        out[_AT.received_from_other, role, n] = log1p(received)
        out[_AT.since_sent_to_other, role, n] = since(now[n], time, last_sent)
        out[_AT.since_received_from_other, role, n] = since(now[n], time, last_received)
        out[_AT.since_first_meeting, role, n] = since(now[n], time, oldest) if last >= 0 else 0
        out[_AT.share_met, role, n] = (sent + received) / max(size, 1)
        out[_AT.met_last, role, n] = lately == 1
        out[_AT.met_lately, role, n] = lately
        out[_AT.shared_peers, role, n] = log1p(shared[role, n])
        out[_AT.to_itself, role, n] = nodes[role, n] == other
        out[_AT.to_nobody, role, n] = other == NO_NODE
        out[_AT.distinct_peers, role, n] = distinct[role, n] / min(max(size, 1), _CIRCLE)
        out[_AT.repeated_peers, role, n] = repeats / max(size - 1, 1)


@compiled
def _circles(windows: Spans, peer: Ints) -> tuple[Ints, Ints]:
    """Of each endpoint's newest peers: how many differ, and how many the other's include."""
    firsts, stops, now, _ = windows
    circles = np.full((2, _CIRCLE, len(now)), -1, np.int32)
    for role, n in np.ndindex(2, len(now)):
        stop = int64(stops[role, n])
        for back in range(min(stop - firsts[role, n], _CIRCLE)):
            one = peer[stop - 1 - back]
            if one != NO_NODE:  # which is no peer that two can share
                circles[role, back, n] = one & _LOW_BITS
    distinct, shared = np.zeros((2, len(now)), np.int32), np.zeros((2, len(now)), np.int32)
    for role, back in np.ndindex(2, _CIRCLE):
        for n in range(len(now)):
            one, again, theirs = circles[role, back, n], False, False
            for place in range(_CIRCLE):
                again |= (place < back) & (circles[role, place, n] == one)
                theirs |= circles[1 - role, place, n] == one
            distinct[role, n] += (one >= 0) & (not again)
            shared[role, n] += (one >= 0) & theirs
    return distinct, shared


def _occurrences(block: EventBlock, in_own: bool) -> Ints:
    """How often each entry's peer is in its own history, or in the other endpoint's."""
    peers = np.where(block.present, block.past(block.entries.peer) & _LOW_BITS, -1).astype(np.int32)
    return sum((peers == one for one in (peers if in_own else peers[:, ::-1])), np.int16(0))


FAMILY = Family(
    _summarise,
    EVENT,
    CONTEXT,
    entries={
        "met": lambda block, _: block.past(block.entries.peer) == block.nodes[::-1],
        "in_own_history": lambda block, _: np.log(_occurrences(block, in_own=True)),
        "in_other_history": lambda block, _: np.log1p(_occurrences(block, in_own=False)),
    },
    alike=("to_itself",),
)
