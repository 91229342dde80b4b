"""The summaries again, as compiled loops, for scoring on a CPU.

The torch modules beside this one define the columns, and are what training and a GPU run. They
take some hundreds of operations, which cost a CPU 2 ms however small the batch. A test holds the
two to the same columns, in the same order.

Every kind of input gives [N, 2, columns]. An endpoint's entries are `range(stop - size, stop)`.
"""

from math import asinh, copysign, hypot, isnan, log, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy import float32
from torch import Tensor

from sdgad_core.compiling import compiled
from sdgad_core.inputs.activity import FEW, LOOKS_BACK, PAUSE
from sdgad_core.inputs.categorical import NAMED
from sdgad_core.inputs.clock import SESSION, WEEK
from sdgad_core.inputs.counterparty import CIRCLE, LOW_BITS
from sdgad_core.inputs.history import NEVER
from sdgad_core.inputs.numeric import LARGEST, LIMIT, RECENT, RESOLUTION
from sdgad_core.inputs.scaling import Scaling
from sdgad_core.layout import DAY, HOUR, SECOND
from sdgad_core.tensors import TensorBatch

if TYPE_CHECKING:
    from sdgad_core.inputs.preparation import Preparation

# Inside compiled code an element is a number, which NumPy's annotations cannot say.
Ints: TypeAlias = Any
Flags: TypeAlias = Any
Singles: TypeAlias = Any
Doubles: TypeAlias = Any


class _Windows(NamedTuple):
    stop: Ints  # [2, N]
    size: Ints  # [2, N], at most L
    ages: Singles  # [N, 2, L], in seconds, newest first


def summaries(batch: TensorBatch, fitted: "Preparation") -> tuple[Tensor, Tensor]:
    """The event's and the context's columns, scaled, as `Inputs` has them."""
    _, nodes, now, value, category, stop, size, first_seen, counts, mean, spread = (
        column.contiguous().numpy() for column in batch.events
    )
    peer, time, outgoing, past_values, past_categories = (c.numpy() for c in batch.entries)
    length, numeric, categorical = fitted.layout.history, fitted.numeric, fitted.categorical
    size = np.minimum(size, length)
    windows = _Windows(stop, size, _ages(stop, size, length, now, time))

    meetings, peers = _counterparty(windows, nodes, peer, outgoing)
    numbers, usual = _numeric(
        windows, value, mean, spread, past_values, numeric.center.numpy(), numeric.scale.numpy()
    )
    ranks = categorical.look_up(torch.from_numpy(category)).numpy()
    tables = categorical.rarity.numpy(), categorical.risk.numpy()
    clock = _clock(windows, now, fitted.clock.traffic.numpy())
    categories = _categorical(windows, category, ranks, past_categories, *tables)
    activity = _activity(windows, now - first_seen, counts, time, outgoing)
    return (
        _scaled([meetings, clock, numbers, categories], fitted.event_scaling),
        _scaled([activity, peers, usual], fitted.context_scaling),
    )


def _scaled(blocks: list[Singles], scaling: Scaling) -> Tensor:
    constants = (t.numpy()[..., 0] for t in (scaling.ends, scaling.mean, scaling.deviation))
    pieces = _cut(np.concatenate(blocks, -1), *constants)
    return torch.from_numpy(pieces).flatten(end_dim=1).movedim(0, -1)


@compiled
def _cut(values: Singles, ends: Singles, means: Singles, deviations: Singles) -> Singles:
    """To [piece, column, 2, N]."""
    events, _, columns = values.shape
    out, row = np.empty((len(means), columns, 2, events), float32), np.empty(events, float32)
    for column, side in np.ndindex(columns, 2):
        for n in range(events):
            row[n] = values[n, side, column]
        for piece in range(len(means)):
            low, high = ends[piece, column, side], ends[piece + 1, column, side]
            mean, deviation = means[piece, column, side], deviations[piece, column, side]
            for n in range(events):
                out[piece, column, side, n] = (min(max(row[n], low), high) - mean) / deviation
    return out


@compiled
def _seconds(microseconds: int) -> float32:
    return max(float32(microseconds), float32(0)) / float32(SECOND)


@compiled
def _log(duration: float | float32) -> float32:
    return float32(np.log(float32(duration) + float32(1)))


@compiled
def _bounded(value: float) -> float:
    return 0.0 if isnan(value) else min(max(value, -LIMIT), LIMIT)


@compiled
def _ages(stop: Ints, size: Ints, length: int, now: Ints, time: Ints) -> Singles:
    ages = np.full((len(now), 2, length), NEVER, float32)
    for n, side in np.ndindex(len(now), 2):
        for back in range(size[side, n]):
            age = _seconds(now[n] - time[stop[side, n] - 1 - back])
            ages[n, side, back] = min(age, float32(NEVER))
    return ages


@compiled
def _activity(
    windows: _Windows, life: Ints, counts: Singles, time: Ints, outgoing: Flags
) -> Singles:
    stop, sizes, ages = windows
    length, velocities = ages.shape[2], 2 * len(counts)
    looks = np.array([back - 1 for back in LOOKS_BACK if back <= length])
    last_gaps = min(length - 1, 2)
    out = np.zeros((len(ages), 2, velocities + len(looks) + last_gaps + 11), float32)
    gaps = np.zeros(length, float32)  # gaps[back] follows the entry that far back
    for n, side in np.ndindex(len(ages), 2):
        newest, size = stop[side, n] - 1, sizes[side, n]
        sent = simultaneous = pauses = 0
        since_sent = since_received = NEVER
        total = longest = deviation = 0.0
        for back in range(size - 1, -1, -1):
            if outgoing[newest - back]:
                sent, since_sent = sent + 1, ages[n, side, back]
            else:
                since_received = ages[n, side, back]
            if back:
                gap = _seconds(time[newest - back + 1] - time[newest - back])
                gaps[back] = _log(gap)
                total, longest = total + gaps[back], max(longest, gaps[back])
                simultaneous += int(gap == 0)
                pauses += int(gap >= PAUSE)
        pairs = max(size - 1, 1)
        for back in range(1, size):
            deviation += abs(gaps[back] - total / pairs)

        for at in range(velocities):
            out[n, side, at] = np.log(counts[at // 2, at % 2, side, n] + float32(FEW))
        out[n, side, velocities] = size > 0
        out[n, side, velocities + 1] = _log(_seconds(life[side, n]))
        at = velocities + 2
        for back in looks:
            out[n, side, at] = _log(ages[n, side, back])
            at += 1
        out[n, side, at], out[n, side, at + 1] = _log(since_sent), _log(since_received)
        out[n, side, at + 2] = size > 0 and outgoing[newest]
        out[n, side, at + 3] = sent / max(size, 1)
        at += 4
        for back in range(last_gaps, 0, -1):
            out[n, side, at] = gaps[back] if back < size else 0
            at += 1
        out[n, side, at], out[n, side, at + 1] = total / pairs, deviation / pairs
        out[n, side, at + 2] = longest
        out[n, side, at + 3], out[n, side, at + 4] = simultaneous / pairs, pauses / pairs
    return out


@compiled
def _counterparty(
    windows: _Windows, nodes: Ints, peer: Ints, outgoing: Flags
) -> tuple[Singles, Singles]:
    stop, sizes, ages = windows
    event, context = np.zeros((len(ages), 2, 11), float32), np.zeros((len(ages), 2, 2), float32)
    circles = np.empty((2, CIRCLE), np.int32)
    for n in range(len(ages)):
        for side, back in np.ndindex(2, CIRCLE):
            present = back < sizes[side, n]
            circles[side, back] = peer[stop[side, n] - 1 - back] & LOW_BITS if present else -1
        for side in range(2):
            newest, size, other = stop[side, n] - 1, sizes[side, n], nodes[1 - side, n]
            sent = received = repeats = shared = 0
            since_sent = since_received = NEVER
            since_first = lately = distinct = 0.0
            for back in range(size - 1, -1, -1):
                entry = newest - back
                repeats += int(back > 0 and (peer[entry] ^ peer[entry + 1]) & LOW_BITS == 0)
                if peer[entry] == other:
                    age, lately = ages[n, side, back], 1 / (back + 1)
                    since_first = max(since_first, age)
                    if outgoing[entry]:
                        sent, since_sent = sent + 1, age
                    else:
                        received, since_received = received + 1, age
            for back in range(min(size, CIRCLE)):
                own = theirs = 0
                for place in range(CIRCLE):
                    own += circles[side, place] == circles[side, back]
                    theirs += circles[1 - side, place] == circles[side, back]
                distinct, shared = distinct + 1 / own, shared + (theirs > 0)

            event[n, side, 0] = lately > 0
            event[n, side, 1], event[n, side, 2] = _log(sent), _log(received)
            event[n, side, 3], event[n, side, 4] = _log(since_sent), _log(since_received)
            event[n, side, 5] = _log(since_first)
            event[n, side, 6] = (sent + received) / max(size, 1)
            event[n, side, 7], event[n, side, 8] = lately == 1, lately
            event[n, side, 9], event[n, side, 10] = _log(shared), nodes[side, n] == other
            context[n, side, 0] = distinct / min(max(size, 1), CIRCLE)
            context[n, side, 1] = repeats / max(size - 1, 1)
    return event, context


@compiled
def _clock(windows: _Windows, now: Ints, traffic: Singles) -> Singles:
    _, sizes, ages = windows
    out = np.empty((len(ages), 2, 4), float32)
    for n, side in np.ndindex(len(ages), 2):
        earlier, alike = 0, 0.0
        for back in range(sizes[side, n]):
            if ages[n, side, back] > SESSION:
                days = ages[n, side, back] * float32(SECOND / DAY)
                earlier += 1
                alike += np.cos((days - np.floor(days)) * float32(2 * np.pi))
        angle = float32(now[n] % DAY) * float32(2 * np.pi / DAY)
        out[n, side, 0], out[n, side, 1] = np.sin(angle), np.cos(angle)
        out[n, side, 2], out[n, side, 3] = traffic[now[n] // HOUR % WEEK], alike / (earlier + 1)
    return out


@compiled
def _asinh(value: float) -> float:
    """Good to float32's precision, which is all that a past value has, and quicker than libm's."""
    size = abs(value)
    return value if size < 1e-4 else copysign(log(size + sqrt(size * size + 1)), value)


@compiled
def _standardised(value: float, center: float, coarse: float) -> float:
    if isnan(value):
        return 0.0
    return _bounded((_asinh(min(max(value, -LARGEST), LARGEST)) - center) / coarse)


@compiled
def _numeric(
    windows: _Windows,
    values: Doubles,
    means: Doubles,
    spreads: Singles,
    past: Singles,
    centers: Doubles,
    scales: Doubles,
) -> tuple[Singles, Singles]:
    stop, sizes, ages = windows
    events, features = len(ages), len(values)
    event = np.empty((events, 2, 3, features), float32)
    context = np.zeros((events, 2, 6, features), float32)
    for f in range(features):
        center, scale = centers[f], scales[f]
        coarse = hypot(scale, center * RESOLUTION)
        for n in range(events):
            value = asinh(values[f, n])
            for side in range(2):
                newest, size, usual = stop[side, n] - 1, sizes[side, n], means[f, side, n]
                leeway = np.sqrt(np.float64(spreads[f, side, n]) ** 2 + (coarse / 4) ** 2)
                event[n, side, 0, f] = _bounded((value - center) / scale)
                event[n, side, 1, f] = _bounded((value - usual) / leeway / 2)
                event[n, side, 2, f] = isnan(value)
                context[n, side, 0, f] = _bounded((usual - center) / coarse)
                context[n, side, 1, f] = _bounded(np.log(leeway / coarse))
                context[n, side, 2, f] = isnan(usual)
                if not size:
                    continue
                total = last = 0.0
                for back in range(min(size, RECENT) - 1, -1, -1):
                    last = _standardised(np.float64(past[f, newest - back]), center, coarse)
                    total += last
                highest = -np.inf
                for entry in range(newest + 1 - size, newest + 1):
                    if past[f, entry] > highest:  # which a missing value never is
                        highest = past[f, entry]
                context[n, side, 3, f], context[n, side, 4, f] = last, total / min(size, RECENT)
                context[n, side, 5, f] = _standardised(highest, center, coarse)
    return event.reshape(events, 2, 3 * features), context.reshape(events, 2, 6 * features)


@compiled
def _categorical(
    windows: _Windows, values: Ints, ranks: Ints, past: Ints, rarity: Singles, risk: Singles
) -> Singles:
    stop, sizes, ages = windows
    events, features = len(ages), len(values)
    out = np.zeros((events, 2, NAMED + 5, features), float32)
    for f, n, side in np.ndindex(features, events, 2):
        newest, size, rank = stop[side, n] - 1, sizes[side, n], ranks[f, n]
        same, since = 0, NEVER
        for back in range(size - 1, -1, -1):
            if past[f, newest - back] == values[f, n]:
                same, since = same + 1, ages[n, side, back]
        out[n, side, 0, f], out[n, side, 1, f] = rarity[f, rank], risk[f, rank]
        if rank < NAMED:
            out[n, side, 2 + rank, f] = 1
        out[n, side, NAMED + 2, f] = same / max(size, 1)
        out[n, side, NAMED + 3, f] = size > 0 and past[f, newest] == values[f, n]
        out[n, side, NAMED + 4, f] = _log(since)
    return out.reshape(events, 2, (NAMED + 5) * features)
