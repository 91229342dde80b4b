"""Measures each update's windows. A window never omits an earlier event.

Most of a window is in the node's history. What leaves the history too soon is *folded* into
buckets in the node's record. They outlast the window by its length, or an hour if that is more,
for late events' sake. Where an event is so late that part of its window is gone, that is missing.

A bucket of a count or a sum holds a 32nd of the window, and counts whole if any of it is inside.
One of distinct values holds one value. The newest instant has buckets of its own until a later one
comes, because events at one time do not see each other.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from sdgad_core.arrays import Floats, Ints, Mask
from sdgad_core.compiling import borrowing
from sdgad_core.events.layout import DST, HOUR, NO_NODE, SRC, Records
from sdgad_core.events.repeats import NONE
from sdgad_core.events.windows import CAP, Measure, Window
from sdgad_core.state.kernel import EntryColumns, Walked
from sdgad_core.state.reports import NEVER

BUCKET = np.dtype(
    [
        ("window", "<u4"),  # a hash of its definition, so that it outlives a name and a policy
        ("key", "<i8"),  # the number of its stretch of time, or the value
        ("first", "<i8"),  # the times of its events
        ("last", "<i8"),
        ("amount", "<f8"),  # how many they are, or their sum in cents
    ]
)

_STRETCHES = 32
_ROOM = 2 * CAP + 2  # for one window of one node: older values, the newest instant's, and `_OTHERS`
_MOST_STRETCHES = 3 * _STRETCHES
_OTHERS = NO_NODE  # the key of the buckets that newer ones have pushed out
_SPEC = np.dtype([(name, np.int64) for name in ("key", *Window._fields)])


class Buckets(NamedTuple):
    sizes: Ints  # [K]: how many are each node's
    rows: Records  # [sum(sizes)] of BUCKET


class Updates(NamedTuple):
    """A batch's, node by node as `walk` took them."""

    nodes: Ints  # [K]
    last_seen: Ints  # [K]
    counts: Ints  # [K]
    order: Ints  # [M]
    roles: NDArray[np.uint8]  # [M]
    parties: Ints  # [M, roles]: its event's nodes, if a window counts those
    erasing: Mask
    read_only: Mask
    hidden: Ints
    stop: NDArray[np.int32]  # of its context, in the log
    size: NDArray[np.int32]
    first_seen: Ints


class Pool(NamedTuple):
    """The updates' entries, the stored ones, and then first copies that have left the histories."""

    entries: EntryColumns
    categorical: Ints
    folded: Mask


def measure(
    windows: tuple[Window, ...],
    expiry: int,
    updates: Updates,
    pool: Pool,
    walked: Walked,
    buckets: Buckets | None,
) -> tuple[Floats, Buckets]:
    """[M, W], which is 0 for another role's windows and for reports, and the buckets to keep.

    Those of other windows are dropped: they would miss these updates.
    """
    specs = _specs(windows)
    buckets = buckets or Buckets(np.zeros_like(updates.counts), np.empty(0, BUCKET))
    values = np.zeros((len(updates.order), len(specs)))
    most = len(buckets.rows) + len(specs) * (len(walked.evicted) + len(updates.order))
    kept = Buckets(np.zeros_like(buckets.sizes), np.empty(most, BUCKET))
    scratch = np.empty((len(specs), _ROOM), BUCKET), np.empty(len(specs), int), np.empty(CAP, int)
    written = _walk(specs, expiry, updates, pool, walked, buckets, *scratch, values, kept)
    return values, Buckets(kept.sizes, kept.rows[:written])


@lru_cache(maxsize=8)
def _specs(windows: tuple[Window, ...]) -> Records:
    keys = (xxh3_64_intdigest(np.array(window, "<i8").tobytes()) % 2**32 for window in windows)
    return np.array([(key, *window) for key, window in zip(keys, windows, strict=True)], _SPEC)


@borrowing
def _walk(
    specs: Records,
    expiry: int,
    updates: Updates,
    pool: Pool,
    walked: Walked,
    stored: Buckets,
    scratch: Records,
    used: Ints,
    seen: Ints,
    values: Floats,
    kept: Buckets,
) -> int:
    """`scratch` has the buckets of the node at hand, by window, and `used` how many they are."""
    time, evicted = pool.entries.time, walked.evicted
    taken = loaded = gone = written = 0
    for place, node in enumerate(updates.nodes):
        newest, used[:] = updates.last_seen[place], 0
        for bucket in stored.rows[loaded : loaded + stored.sizes[place]]:
            for w in range(len(specs)):
                if specs[w]["key"] == bucket["window"] and used[w] < _ROOM - 1:
                    scratch[w, used[w]] = bucket
                    used[w] += 1
        loaded += stored.sizes[place]

        for update in updates.order[taken : taken + updates.counts[place]]:
            now, role = time[update], updates.roles[update]
            changes = not updates.read_only[update]
            anew = updates.erasing[update] or now - newest > expiry
            if anew and (changes or updates.erasing[update]):
                newest, used[:] = NEVER, 0
            start = gone
            while gone < len(evicted) and evicted[gone, 2] == update:
                pool.folded[evicted[gone, 1]] = True
                gone += 1
            # What a new instant evicts is folded first, so that all of its events see the same.
            moves_on, stop = changes and now > newest, updates.stop[update]
            oldest = stop - updates.size[update] if moves_on else walked.starts[update]

            for w in range(len(specs)):
                spec = specs[w]
                if node == NO_NODE and spec["role"] == role:
                    values[update, w] = np.nan
                # An account has the buckets of both its roles.
                own = node != NO_NODE and max(spec["role"], DST) == max(role, DST)
                if not own or spec["measure"] == Measure.REPORTS:
                    continue
                buckets, in_history = scratch[w], spec["measure"] != Measure.DISTINCT_NODES
                if moves_on and used[w]:
                    used[w] = _move_on(spec, buckets, used[w], newest, now)
                leaving = evicted[start:gone, 1] if in_history else evicted[:0, 1]
                for entry in leaving if moves_on else leaving[:0]:
                    key = _key(spec, node, pool, entry, updates.parties, update)
                    used[w] = _fold(spec, buckets, used[w], pool, entry, key, now)
                if spec["role"] == role and not anew:
                    history = walked.log[oldest if in_history else stop : stop]
                    values[update, w] = _value(
                        spec, node, buckets[: used[w]], history, pool, updates, update, newest, seen
                    )
                for entry in leaving[:0] if moves_on else leaving:
                    key = _key(spec, node, pool, entry, updates.parties, update)
                    used[w] = _fold(spec, buckets, used[w], pool, entry, key, newest)
                if changes and not in_history:
                    key = _key(spec, node, pool, update, updates.parties, update)
                    used[w] = _fold(spec, buckets, used[w], pool, update, key, max(newest, now))
            if moves_on:
                newest = now

        taken += updates.counts[place]
        for w in range(len(specs)):
            for at in range(used[w]):
                kept.rows[written] = scratch[w, at]
                written += 1
        kept.sizes[place] = used.sum()
    return written


@borrowing
def _key(spec: np.void, node: int, pool: Pool, entry: int, parties: Ints, update: int) -> int:
    """Its bucket's. `NO_NODE` leaves the entry out: it is of another role, or lacks the value."""
    entries, kind = pool.entries, spec["measure"]
    paid = entries.outgoing[entry]
    was_paid = not paid or entries.peer[entry] == node  # a payment to oneself is both
    if not (paid if spec["role"] == SRC else was_paid):
        return NO_NODE
    if kind == Measure.DISTINCT_PEERS:
        return entries.peer[entry]  # type: ignore[no-any-return]
    if kind == Measure.DISTINCT_NODES:
        return parties[update, spec["field"]]  # type: ignore[no-any-return]
    if kind == Measure.DISTINCT_CATEGORIES:
        return pool.categorical[entry, spec["field"]] or NO_NODE
    return entries.time[entry] // max(spec["over"] // _STRETCHES, 1)  # type: ignore[no-any-return]


@borrowing
def _amount(spec: np.void, pool: Pool, entry: int) -> float:
    """Whole cents add up exactly, and in any order, though an entry holds only a float32."""
    if spec["measure"] != Measure.SUM:
        return 1.0
    number = pool.entries.numeric[entry, spec["field"]]
    if np.isnan(number):
        return 0.0
    cents = 100 * np.float64(number)
    return float(np.rint(cents) if np.float32(np.rint(cents) / 100) == number else cents)


@borrowing
def _value(
    spec: np.void,
    node: int,
    buckets: Records,
    history: NDArray[np.int32],
    pool: Pool,
    updates: Updates,
    update: int,
    newest: int,
    seen: Ints,
) -> float:
    time, distinct = pool.entries.time, spec["measure"] > Measure.SUM
    now, since = time[update], time[update] - spec["over"]
    known_from = time[history[0]] if len(history) else now
    first_seen = updates.first_seen[update]
    if max(since, first_seen) < _horizon(spec, newest) and first_seen < known_from >= since:
        return np.nan
    # A changed repeat sees neither itself nor its first copy, which its history already lacks.
    first, without = updates.hidden[update], NO_NODE
    if first == NONE and spec["role"] == DST and pool.entries.peer[update] == node:
        first = update - 1  # nor does a payment to oneself see its outgoing side
    if first != NONE and (pool.folded[first] or spec["measure"] == Measure.DISTINCT_NODES):
        without = _key(spec, node, pool, first, updates.parties, update)

    total, found = 0.0, 0
    for bucket in buckets:
        if bucket["first"] < now and bucket["last"] >= since:
            if bucket["key"] == _OTHERS:  # so `CAP` values have come since the window began
                return CAP if distinct and now >= newest - spec["over"] else np.nan
            amount = bucket["amount"]
            if bucket["key"] == without and bucket["first"] <= time[first] <= bucket["last"]:
                amount -= _amount(spec, pool, first)
            total += amount
            if distinct and amount:
                found = _note(seen, found, bucket["key"])
    for entry in history[::-1]:
        if time[entry] < since:
            break
        key = _key(spec, node, pool, entry, updates.parties, update)
        if key != NO_NODE:
            total += _amount(spec, pool, entry)
            if distinct:
                found = _note(seen, found, key)
    if distinct:
        return found
    return total / 100 if spec["measure"] == Measure.SUM else total


@borrowing
def _horizon(spec: np.void, newest: int) -> int:
    """What is older is in no bucket."""
    return int(newest - spec["over"] - max(spec["over"], HOUR))


@borrowing
def _note(seen: Ints, found: int, value: int) -> int:
    if found == CAP:
        return found
    for at in range(found):
        if seen[at] == value:
            return found
    seen[found] = value
    return found + 1


@borrowing
def _fold(
    spec: np.void, buckets: Records, used: int, pool: Pool, entry: int, key: int, newest: int
) -> int:
    """This and the following return how many buckets there are then."""
    time = pool.entries.time[entry]
    if key == NO_NODE or time < _horizon(spec, newest):
        return used
    new = buckets[used]
    new["window"], new["key"], new["first"], new["last"] = spec["key"], key, time, time
    new["amount"] = _amount(spec, pool, entry)
    return _place(spec, buckets, used, newest)


@borrowing
def _place(spec: np.void, buckets: Records, used: int, newest: int) -> int:
    """Takes in the bucket that lies just after those in use."""
    new, alike, oldest = buckets[used], 0, used
    instant = new["first"] == newest
    for at in range(used):
        bucket = buckets[at]
        if (bucket["first"] == newest) != instant:
            continue
        if bucket["key"] == new["key"]:
            bucket["first"] = min(bucket["first"], new["first"])
            bucket["last"] = max(bucket["last"], new["last"])
            bucket["amount"] += new["amount"]
            return used
        if bucket["key"] != _OTHERS:
            alike += 1
            oldest = at if bucket["last"] < buckets[oldest]["last"] else oldest
    if alike < (CAP if spec["measure"] > Measure.SUM else _MOST_STRETCHES) or new["key"] == _OTHERS:
        return min(used + 1, _ROOM - 1)
    if instant:  # whoever would see it sees `CAP` others
        return used
    first, last = buckets[oldest]["first"], buckets[oldest]["last"]
    buckets[oldest] = new
    for bucket in buckets[:used]:
        if bucket["key"] == _OTHERS:
            bucket["first"], bucket["last"] = min(bucket["first"], first), max(bucket["last"], last)
            return used
    new["key"], new["first"], new["last"] = _OTHERS, first, last
    return min(used + 1, _ROOM - 1)


@borrowing
def _move_on(spec: np.void, buckets: Records, used: int, newest: int, now: int) -> int:
    """The buckets of what was the newest instant join the others, and the stale ones go."""
    kept, horizon, merging = 0, _horizon(spec, now), False
    for at in range(used):
        merging |= buckets[at]["first"] == newest
        if buckets[at]["last"] >= horizon:
            buckets[kept] = buckets[at]
            kept = _place(spec, buckets, kept, now) if merging else kept + 1
    return kept
