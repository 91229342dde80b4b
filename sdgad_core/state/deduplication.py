"""Tells which halves are repeats. Each endpoint decides alone, from what it has seen.

Most first copies are still in the endpoint's history. A busy one's are not, so an entry that is
evicted while it could still be repeated becomes a *seen id*, which is stored apart from the record.
So do the features of a copy that changed them. A seen id is a `Layout.entry` with its first copy's
time, whose `peer` stands for the node too: its first `KEY_BYTES` are its key.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.compiling import compiled
from sdgad_core.events.batch import Halves, join, pairs
from sdgad_core.events.layout import Layout, Records, Repeat
from sdgad_core.events.repeats import NONE, Flags, Ints, find_copies
from sdgad_core.state.kernel import Pool
from sdgad_core.state.records import NodeRecords

KEY_BYTES = 16

# The stored seen ids that have the keys of these, and that may be within the window of their times.
Recall = Callable[[Records], Records]


class Recognised(NamedTuple):
    repeats: NDArray[np.uint8]  # [M] of Repeat
    firsts: Ints  # [M]: a repeat's first copy, among the halves, the stored entries and `recalled`
    recalled: Records  # first copies that have left their histories
    former: Records  # for each changed repeat, the copy before it
    seen: Records  # seen ids to store


def seen_ids(nodes: Ints, entries: Records) -> Records:
    """Turns a copy of some entries into their nodes' seen ids, in place."""
    entries["peer"] = _owners(nodes, entries)
    return entries


def recognise(
    layout: Layout,
    halves: Halves,
    places: Ints,
    records: NodeRecords,
    pool: Pool,
    made_up: Flags,
    erasures: Flags,
    recall: Recall,
) -> Recognised:
    """`places` says which record is each half's. `pool` has the halves, then the stored entries."""
    nodes, entries = halves
    count, nothing = len(nodes), entries[:0]
    result = Recognised(np.zeros(count, np.uint8), np.full(count, NONE), nothing, nothing, nothing)
    if made_up.all():
        return result

    # 1. The first copies that came before this batch.
    held, overflowed = _search(layout.history, layout.id_lifetime, pool, places, records.sizes)
    ours = seen_ids(nodes, join([entries]))
    (found,), asked = np.nonzero((held != NONE) & ~made_up), (held == NONE) & overflowed & ~made_up
    recalled = recall(ours.compress(asked)) if asked.any() else nothing
    if len(recalled):  # those from before a node was erased are no longer its own
        since = records.headers["first_seen"][places[_places_in(ours["peer"], recalled["peer"])]]
        recalled = recalled.compress(recalled["time"] >= since)
    if not (len(found) or len(recalled) or _any_equal(ours["peer"] + ours["id"])):
        return result
    known = join([records.entries.take(held[found]), recalled])
    known["peer"][: len(found)] = ours["peer"][found]

    # 2. Their latest features, and then the halves, each after the copies that it follows.
    copies = join([known, recall(_as_changed(known)) if len(known) else nothing, ours])
    before, owners = len(copies) - count, copies["peer"].copy()
    owners[len(known) : before] ^= ~0
    owners[before:] += _erasures_before(places, erasures)
    unique = np.concatenate([np.zeros(before, bool), made_up])
    links = find_copies(
        copies["id"].copy(), owners, copies["time"].copy(), layout.id_lifetime, unique
    )
    first, previous = links.first[before:], links.previous[before:]
    # A payment to oneself is remembered as outgoing, so that half speaks for both.
    (echoes,) = halves.echoes.nonzero()
    first[echoes], previous[echoes] = first[echoes - 1], previous[echoes - 1]

    # 3. Whether their features are the same.
    (rows,) = (first != NONE).nonzero()
    former = copies.take(previous[rows])
    differ = ~_same_features(entries.take(rows), former)
    changed = rows[differ]
    result.repeats[rows], result.repeats[changed] = Repeat.SAME, Repeat.CHANGED
    seen = _as_changed(ours.take(changed))
    seen["time"] = copies["time"][first[changed]]

    origins = np.arange(-before, count)
    origins[: len(found)] = count + held[found]
    origins[len(found) : len(known)] = len(pool.id) + np.arange(len(recalled))
    result.firsts[rows] = origins[first[rows]]
    return result._replace(recalled=recalled, former=former.compress(differ), seen=seen)


def _owners(nodes: Ints, entries: Records) -> Ints:
    return pairs(pairs(nodes, entries["peer"]), entries["outgoing"].astype(np.int64))


def _as_changed(seen: Records) -> Records:
    """Changed features have a key of their own, since the first copy's are needed too."""
    changed = join([seen])
    changed["peer"] ^= ~0
    return changed


def _places_in(values: Ints, wanted: Ints) -> Ints:
    order = np.argsort(values)
    return order[np.searchsorted(values, wanted, sorter=order)]


def _any_equal(values: Ints) -> bool:
    values.sort()
    return bool((values[1:] == values[:-1]).any())


def _erasures_before(places: Ints, erasures: Flags) -> Ints:
    """For each half, how often the batch has erased its node so far."""
    counts = np.zeros(len(places), np.int64)
    for half in np.flatnonzero(erasures).tolist():
        counts[half:] += places[half:] == places[half]
    return counts


def _same_features(ours: Records, theirs: Records) -> Flags:
    a, b = ours["numeric"], theirs["numeric"]
    numbers = (a == b) | (np.isnan(a) & np.isnan(b))
    same: Flags = numbers.all(axis=1) & (ours["categorical"] == theirs["categorical"]).all(axis=1)
    return same


@compiled
def _search(limit: int, lifetime: int, pool: Pool, places: Ints, sizes: Ints) -> tuple[Ints, Flags]:
    """For each half: its newest copy among its node's entries, and whether one may have left."""
    ids, peers, time, outgoing, _ = pool
    ends = len(places) + np.cumsum(sizes)
    held, overflowed = np.full(len(places), NONE), np.zeros(len(places), np.bool_)
    for half, place in enumerate(places):
        low, high = ends[place] - sizes[place], ends[place]
        for at in range(low, high):
            if ids[at] == ids[half] and peers[at] == peers[half] and outgoing[at] == outgoing[half]:
                held[half] = at - len(places)
        if high - low >= limit:
            # What was evicted is no newer than the oldest entry, or is of a crowded instant.
            crowded = time[high - limit] == time[high - 1]
            overflowed[half] = time[half] - time[high - 1 if crowded else low] <= lifetime
    return held, overflowed
