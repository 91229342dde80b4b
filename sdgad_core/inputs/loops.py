"""The torch modules of `sdgad_core.inputs` again, each as one compiled loop.

Every kind of input gives [columns, 2, N]. Windows are stored unsigned, which spares the
compiler a test for negative indices at each of them.
"""

from math import copysign, hypot, isnan, log, sqrt
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import float32

from sdgad_core.compiling import compiled, vectorised
from sdgad_core.events.layout import DAY, HOUR, SECOND
from sdgad_core.inputs.constants import (
    CIRCLE,
    LARGEST,
    LIMIT,
    LOOKS_BACK,
    LOW_BITS,
    NAMED,
    NEVER,
    PAUSE,
    RECENT,
    RESOLUTION,
    SESSION,
    WEEK,
)
from sdgad_core.inputs.fitted import Fitted

# Inside compiled code an element is a number, which NumPy's annotations cannot say.
Ints: TypeAlias = Any
Flags: TypeAlias = Any
Singles: TypeAlias = Any
Doubles: TypeAlias = Any
int64: Any = np.int64

_LOG_NEVER = np.log(float32(NEVER) + float32(1))


class Spans(NamedTuple):
    """An endpoint's entries are `range(first, stop)`, oldest first."""

    first: Ints  # [2, N]
    stop: Ints  # [2, N]
    now: Ints  # [N]
    time: Ints  # [E]


@compiled
def _seconds(microseconds: int) -> float32:
    return max(float32(microseconds), float32(0)) / float32(SECOND)


@compiled
def _log(value: float | float32) -> float32:
    return float32(np.log(float32(value) + float32(1)))


@compiled
def _age(microseconds: int) -> float32:
    return min(_seconds(microseconds), float32(NEVER))


@compiled
def _since(now: int, time: Ints, entry: int) -> float32:
    """The log age of an entry, where -1 stands for none."""
    return _LOG_NEVER if entry < 0 else _log(_age(now - time[entry]))


@compiled
def _bounded(value: float) -> float:
    return 0.0 if isnan(value) else min(max(value, -LIMIT), LIMIT)


@vectorised
def activity(
    windows: Spans, length: int, life: Ints, gaps: Singles, log_gaps: Singles, outgoing: Flags
) -> Singles:
    """All but the decayed counts. `gaps[e]` lies between the entries e and e + 1."""
    firsts, stops, now, time = windows
    looks = np.array([back for back in LOOKS_BACK if back <= length])
    last_gaps = min(length - 1, 2)
    out = np.empty((len(looks) + last_gaps + 11, 2, len(now)), float32)
    for side, n in np.ndindex(2, len(now)):
        first, stop = int64(firsts[side, n]), int64(stops[side, n])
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

        out[0, side, n], out[1, side, n] = size > 0, _log(_seconds(life[side, n]))
        at = 2
        for back in looks:
            out[at, side, n] = _since(now[n], time, stop - back if back <= size else -1)
            at += 1
        out[at, side, n] = _since(now[n], time, last_sent)
        out[at + 1, side, n] = _since(now[n], time, last_received)
        out[at + 2, side, n], out[at + 3, side, n] = last_sent > last_received, sent / max(size, 1)
        at += 4
        for back in range(last_gaps, 0, -1):
            out[at, side, n] = log_gaps[stop - 1 - back] if back < size else 0
            at += 1
        out[at, side, n], out[at + 1, side, n] = mean, deviation / pairs
        out[at + 2, side, n] = _log(longest)
        out[at + 3, side, n], out[at + 4, side, n] = simultaneous / pairs, pauses / pairs
    return out


@vectorised
def counterparty(
    windows: Spans, nodes: Ints, peer: Ints, outgoing: Flags
) -> tuple[Singles, Singles]:
    firsts, stops, now, time = windows
    event, context = np.empty((11, 2, len(now)), float32), np.empty((2, 2, len(now)), float32)
    distinct, shared = _circles(windows, peer)
    for side, n in np.ndindex(2, len(now)):
        first, stop, other = int64(firsts[side, n]), int64(stops[side, n]), nodes[1 - side, n]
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
            repeats += (peer[entry] ^ peer[entry + 1]) & LOW_BITS == 0

        last = max(last_sent, last_received)
        lately = 1 / (stop - last) if last >= 0 else 0.0
        event[0, side, n] = last >= 0
        event[1, side, n], event[2, side, n] = _log(sent), _log(received)
        event[3, side, n] = _since(now[n], time, last_sent)
        event[4, side, n] = _since(now[n], time, last_received)
        event[5, side, n] = _since(now[n], time, oldest) if last >= 0 else 0
        event[6, side, n] = (sent + received) / max(size, 1)
        event[7, side, n], event[8, side, n] = lately == 1, lately
        event[9, side, n], event[10, side, n] = _log(shared[side, n]), nodes[side, n] == other
        context[0, side, n] = distinct[side, n] / min(max(size, 1), CIRCLE)
        context[1, side, n] = repeats / max(size - 1, 1)
    return event, context


@compiled
def _circles(windows: Spans, peer: Ints) -> tuple[Ints, Ints]:
    """Of each endpoint's newest peers: how many differ, and how many the other's include."""
    firsts, stops, now, _ = windows
    circles = np.full((2, CIRCLE, len(now)), -1, np.int32)
    for side, n in np.ndindex(2, len(now)):
        stop = int64(stops[side, n])
        for back in range(min(stop - firsts[side, n], CIRCLE)):
            circles[side, back, n] = peer[stop - 1 - back] & LOW_BITS
    distinct, shared = np.zeros((2, len(now)), np.int32), np.zeros((2, len(now)), np.int32)
    for side, back in np.ndindex(2, CIRCLE):
        for n in range(len(now)):
            one, again, theirs = circles[side, back, n], False, False
            for place in range(CIRCLE):
                again |= (place < back) & (circles[side, place, n] == one)
                theirs |= circles[1 - side, place, n] == one
            distinct[side, n] += (one >= 0) & (not again)
            shared[side, n] += (one >= 0) & theirs
    return distinct, shared


@vectorised
def clock(windows: Spans, traffic: Singles) -> Singles:
    firsts, stops, now, time = windows
    out = np.empty((4, 2, len(now)), float32)
    for n in range(len(now)):
        angle = float32(now[n] % DAY) * float32(2 * np.pi / DAY)
        sine, cosine, usual = np.sin(angle), np.cos(angle), traffic[now[n] // HOUR % WEEK]
        for side in range(2):
            earlier, alike = 0, 0.0
            for entry in range(int64(firsts[side, n]), int64(stops[side, n])):
                age = _age(now[n] - time[entry])
                if age <= SESSION:
                    break
                days = age * float32(SECOND / DAY)
                earlier += 1
                alike += np.cos((days - np.floor(days)) * float32(2 * np.pi))
            out[0, side, n], out[1, side, n] = sine, cosine
            out[2, side, n], out[3, side, n] = usual, alike / (earlier + 1)
    return out


@compiled
def _standardised(past: float32, center: float, coarse: float) -> float32:
    """Its asinh is good to float32's precision, like a past value, and quicker than libm's."""
    if isnan(past):
        return float32(0)
    size = min(abs(float(past)), LARGEST)
    asinh = copysign(size if size < 1e-4 else log(size + sqrt(size * size + 1)), past)
    return float32(_bounded((asinh - center) / coarse))


@compiled
def numeric(
    windows: Spans,
    values: Doubles,
    means: Doubles,
    spreads: Singles,
    past: Singles,
    standardised: Singles,
    fitted: Fitted,
) -> tuple[Singles, Singles]:
    """`values` are under asinh. `standardised` keeps the past values that have been needed."""
    firsts, stops, now, _ = windows
    features, events = values.shape
    event = np.empty((3, features, 2, events), float32)
    context = np.zeros((6, features, 2, events), float32)
    for f, side in np.ndindex(features, 2):
        center, scale = float(fitted.center[f]), float(fitted.scale[f])
        coarse = hypot(scale, center * RESOLUTION)
        for n in range(events):
            value, usual = values[f, n], means[f, side, n]
            leeway = sqrt(np.float64(spreads[f, side, n]) ** 2 + (coarse / 4) ** 2)
            event[0, f, side, n] = _bounded((value - center) / scale)
            event[1, f, side, n] = _bounded((value - usual) / leeway / 2)
            event[2, f, side, n] = isnan(value)
            context[0, f, side, n] = _bounded((usual - center) / coarse)
            context[1, f, side, n] = _bounded(np.log(float32(leeway / coarse)))
            context[2, f, side, n] = isnan(usual)

        highest, of_highest = float32(np.nan), float32(0)
        for n in range(len(now)):
            first, stop = int64(firsts[side, n]), int64(stops[side, n])
            if first == stop:
                continue
            recent, total = max(first, stop - RECENT), 0.0
            for entry in range(recent, stop):
                if isnan(standardised[f, entry]):
                    standardised[f, entry] = _standardised(past[f, entry], center, coarse)
                total += standardised[f, entry]
            top = float32(-np.inf)
            for entry in range(first, stop):
                top = past[f, entry] if past[f, entry] > top else top  # never a missing value
            if top != highest:
                highest, of_highest = top, _standardised(top, center, coarse)
            context[3, f, side, n] = standardised[f, stop - 1]
            context[4, f, side, n], context[5, f, side, n] = total / (stop - recent), of_highest
    return event.reshape(3 * features, 2, events), context.reshape(6 * features, 2, events)


@compiled
def categorical(windows: Spans, values: Ints, past: Ints, fitted: Fitted) -> Singles:
    firsts, stops, now, time = windows
    features, events = values.shape
    out = np.zeros((NAMED + 5, features, 2, events), float32)
    for f in range(features):
        known = fitted.hashes[f]
        places = np.searchsorted(known[:-1], values[f])
        for side, n in np.ndindex(2, events):
            first, stop, value = int64(firsts[side, n]), int64(stops[side, n]), values[f, n]
            rank = fitted.ranks[f, places[n]] if known[places[n]] == value else len(known)
            same, last = 0, -1
            for entry in range(first, stop):
                same += past[f, entry] == value
                last = max(last, entry if past[f, entry] == value else -1)
            out[0, f, side, n], out[1, f, side, n] = fitted.rarity[f, rank], fitted.risk[f, rank]
            if rank < NAMED:
                out[2 + rank, f, side, n] = 1
            out[NAMED + 2, f, side, n] = same / max(stop - first, 1)
            out[NAMED + 3, f, side, n] = last >= 0 and last == stop - 1
            out[NAMED + 4, f, side, n] = _since(now[n], time, last)
    return out.reshape((NAMED + 5) * features, 2, events)
