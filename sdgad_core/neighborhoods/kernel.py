"""The compiled loop behind `advance`.

What a late or repeated event sees depends on every event that came before it at that node, so
the work is sequential by nature. Compiling it keeps the result independent of batching without
giving Python any work per event.

Each node's entries lie in a shared `log` as `log[low:high]`, in order of (time, id hash), and
its newest instant starts at `split`. A context is a window on that log, so a hot node's
consecutive events share their entries.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.compiling import compiled
from sdgad_core.layout import HORIZONS, USUAL_HORIZON

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_RATES = 1 / np.array(HORIZONS)
_USUAL = HORIZONS.index(USUAL_HORIZON)
_MOMENTS = len(HORIZONS)  # where a summary's counts end
# Winding a decay back multiplies rounding errors, so it stops after this many horizons.
_MAX_REWIND = 15.0


class Pool(NamedTuple):
    id: Ints
    time: Ints
    outgoing: NDArray[np.bool_]
    numeric: NDArray[np.float32]


class Nodes(NamedTuple):
    size: Ints
    first_seen: Ints
    older: Floats
    instant: Floats


class Views(NamedTuple):
    stop: NDArray[np.int32]
    size: NDArray[np.int32]
    late: NDArray[np.bool_]
    first_seen: Ints
    counts: NDArray[np.float32]
    mean: NDArray[np.float32]
    spread: NDArray[np.float32]


@compiled
def walk(
    limit: int,
    expiry: int,
    pool: Pool,
    order: Ints,
    arrivals: Ints,
    traceless: NDArray[np.bool_],
    erasing: NDArray[np.bool_],
    nodes: Nodes,
    views: Views,
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Fills `views` and updates `nodes`. Returns the log, and the entries that the nodes keep.

    `order` lists the halves node by node, and `arrivals` says how many each node has.
    """
    time, ids = pool.time, pool.id
    log = np.empty(len(time) + len(order) * 2 * limit, np.int32)
    kept = np.empty(len(time), np.int32)
    before = np.empty(nodes.older.shape[1:])
    high = taken = written = 0
    stored = len(order)

    for node in range(len(arrivals)):
        older, instant = nodes.older[node], nodes.instant[node]
        low = shown = high
        for _ in range(nodes.size[node]):
            log[high] = stored
            high, stored = high + 1, stored + 1
        split = high
        # The bound matters only to a damaged record, which could otherwise outgrow the log.
        while split > max(low, high - limit) and time[log[split - 1]] == time[log[high - 1]]:
            split -= 1

        for half in order[taken : taken + arrivals[node]]:
            now = time[half]
            if erasing[half] or (high > low and now - time[log[high - 1]] > expiry):
                if erasing[half] or not traceless[half]:
                    low = split = high
                    older[:] = instant[:] = 0
                if erasing[half] or traceless[half]:
                    before[:] = 0
                    views.stop[half], views.size[half] = high, 0
                    views.late[half], views.first_seen[half] = False, now
                    _describe(views, half, before, 0, before, 0)
                    continue

            first_seen = min(nodes.first_seen[node], now) if high > low else now
            newest = time[log[high - 1]] if high > low else now
            as_of = time[log[split - 1]] if split > low else now

            # What the half sees: the entries and the summary strictly before its time.
            _copy(older, before)
            if now > newest:
                _decay(before, max(newest - as_of, 0))
                _merge(instant, before)
                stop, age = high, now - newest
            else:
                stop = split
                while stop > low and time[log[stop - 1]] >= now:
                    stop -= 1
                    _add(before, pool, log[stop], as_of - time[log[stop]], -1.0)
                if now == first_seen:
                    before[:] = 0
                age = now - as_of if stop > low else 0
            views.stop[half], views.size[half] = stop, min(stop - low, limit)
            views.late[half], views.first_seen[half] = now < newest, first_seen
            _describe(views, half, before, age, older, int(pool.outgoing[half]))
            shown = max(shown, stop)

            if traceless[half] or _holds(ids, log[low:high], ids[half]):
                continue

            # The half joins a summary...
            nodes.first_seen[node] = first_seen
            if now > newest:
                _copy(before, older)
                instant[:] = 0
                split = high
            if now >= newest:
                _add(instant, pool, half, 0, 1.0)
            else:
                _decay(older, max(now - as_of, 0))
                _add(older, pool, half, max(as_of - now, 0), 1.0)

            # ...and the entries. A stretch of the log that a context shows is never rewritten.
            at = high
            while at > low and (time[log[at - 1]], ids[log[at - 1]]) > (now, ids[half]):
                at -= 1
            if min(at, split) < shown:
                shift = high - low
                for place in range(low, high):
                    log[place + shift] = log[place]
                low, split, at, high = low + shift, split + shift, at + shift, high + shift
            for place in range(high, at, -1):
                log[place] = log[place - 1]
            log[at] = half
            high += 1
            if now < newest:
                split += 1
            if high - split > limit:
                high -= 1
                for place in range(split, high):
                    log[place] = log[place + 1]
            low = max(low, split - limit)

        taken += arrivals[node]
        nodes.size[node] = high - low
        for place in range(low, high):
            kept[written] = log[place]
            written += 1
    return log[:high], kept[:written]


@compiled
def _holds(ids: Ints, entries: NDArray[np.int32], wanted: int) -> bool:
    for entry in entries:  # noqa: SIM110 (numba compiles no generators)
        if ids[entry] == wanted:
            return True
    return False


@compiled
def _copy(source: Floats, target: Floats) -> None:
    target[:] = 0
    _merge(source, target)


@compiled
def _merge(source: Floats, target: Floats) -> None:
    for direction in range(2):
        for place in range(source.shape[1]):
            target[direction, place] += source[direction, place]


@compiled
def _decay(summary: Floats, elapsed: int) -> None:
    for horizon in range(_MOMENTS):
        factor = np.exp(-elapsed * _RATES[horizon])
        for direction in range(2):
            summary[direction, horizon] *= factor
            if horizon == _USUAL:
                for place in range(_MOMENTS, summary.shape[1]):
                    summary[direction, place] *= factor


@compiled
def _add(summary: Floats, pool: Pool, entry: int, age: int, sign: float) -> None:
    """Adds an entry of this age to a summary, or with a `sign` of -1 takes it out."""
    direction = int(pool.outgoing[entry])
    for horizon in range(_MOMENTS):
        summary[direction, horizon] += sign * np.exp(-age * _RATES[horizon])
    weight = sign * np.exp(-age * _RATES[_USUAL])
    for feature in range(pool.numeric.shape[1]):
        # asinh is fixed and belongs to no model. It keeps one huge payment from owning the mean.
        value = np.arcsinh(np.float64(pool.numeric[entry, feature]))
        if not np.isnan(value):
            place = _MOMENTS + 3 * feature
            summary[direction, place] += weight
            summary[direction, place + 1] += weight * value
            summary[direction, place + 2] += weight * value * value


@compiled
def _describe(
    views: Views, half: int, summary: Floats, age: int, whole: Floats, direction: int
) -> None:
    """Writes a summary of this age as a context. `whole` is what entries were taken out of."""
    for horizon in range(_MOMENTS):
        factor = np.exp(min(-age * _RATES[horizon], _MAX_REWIND))
        for side in range(2):
            views.counts[half, side, horizon] = max(summary[side, horizon], 0.0) * factor
    for feature in range(views.mean.shape[1]):
        place = _MOMENTS + 3 * feature
        weight = summary[direction, place]
        mean = spread = np.nan
        if weight > (1e-9 * whole[direction, place] if age <= 0 else 0.0):
            mean = summary[direction, place + 1] / weight
            spread = np.sqrt(max(summary[direction, place + 2] / weight - mean * mean, 0.0))
        views.mean[half, feature], views.spread[half, feature] = mean, spread
