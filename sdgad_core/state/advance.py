"""Moves a set of nodes through a batch of half-events."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sdgad_core.events.batch import Batch, Halves, as_bytes, drop_unseen, join, split
from sdgad_core.events.layout import Layout, Records, Repeat
from sdgad_core.events.repeats import NONE, Flags
from sdgad_core.state import kernel
from sdgad_core.state.deduplication import KEY_BYTES, Recall, recognise, seen_ids
from sdgad_core.state.records import NodeRecords, pack, unpack

Load = Callable[[list[int]], Sequence[bytes | None]]


class Advanced(NamedTuple):
    contexts: Records  # [M] of Layout.context, one for each half
    entries: Records  # [E] of Layout.entry
    former: Records  # of Layout.entry: for each half that is a changed repeat, the copy before it
    records: dict[int, bytes]  # the new record of each node in the batch; empty if it has none
    seen: Records  # ids for `recall` to find from now on


def advance(
    layout: Layout,
    halves: Halves,
    load: Load,
    recall: Recall,
    *,
    probes: Flags | bool = False,
    erasures: Flags | bool = False,
    made_up: Flags | bool = False,
) -> Advanced:
    """Gives each half its context and then adds it, just as if they came one at a time.

    `load` is called once, with the batch's distinct nodes, and returns their stored records.
    Repeats, and the halves that `probes` marks, get their contexts and leave no trace. Those that
    `erasures` marks only erase their nodes. One whose id is `made_up` is never a repeat.
    """
    order = np.argsort(halves.nodes, kind="stable")
    nodes, arrivals = np.unique(halves.nodes, return_counts=True)
    keys, places = nodes.tolist(), np.empty_like(order)
    places[order] = np.arange(len(nodes)).repeat(arrivals)
    headers, sizes, stored = records = unpack(layout, load(keys))

    # The kernel moves only indices into this pool.
    pool = join([halves.entries, stored])
    columns = kernel.Pool.of(pool)

    erasing = np.zeros(len(order), bool) | erasures
    unique = erasing | probes | made_up
    known = recognise(layout, halves, places, records, columns, unique, erasing, recall)
    if len(known.recalled):
        pool = join([pool, known.recalled])
        columns = kernel.Pool.of(pool)
    marks = kernel.Marks(
        traceless=halves.echoes | probes | (known.repeats != Repeat.NONE),
        erasing=erasing,
        unseen=np.where(known.repeats == Repeat.CHANGED, known.firsts, NONE),
    )

    state = kernel.Nodes(sizes, *(headers[field].copy() for field in kernel.Nodes._fields[1:]))
    contexts = np.empty(len(order), layout.context)
    views = kernel.Views(*(contexts[field].copy() for field in kernel.Views._fields))
    limits = layout.history, layout.expiry or np.iinfo(np.int64).max, layout.id_lifetime

    log, kept, evicted = kernel.walk(*limits, columns, order, arrivals, marks, state, views)

    for field in kernel.Views._fields:
        contexts[field] = getattr(views, field)
    contexts["repeat"] = known.repeats
    # Nothing is scored for these, so they are late only if they should have been the first copy.
    same = np.flatnonzero(known.repeats == Repeat.SAME)
    contexts["late"][same] = columns.time[same] < columns.time[known.firsts[same]]
    for field in kernel.Nodes._fields[1:]:
        headers[field] = getattr(state, field)
    values = pack(NodeRecords(headers, state.size, pool.take(kept)))
    return Advanced(
        contexts,
        pool.take(log[drop_unseen(contexts, len(log))]),
        known.former,
        dict(zip(keys, values, strict=True)),
        join([seen_ids(nodes[evicted[:, 0]], pool.take(evicted[:, 1])), known.seen]),
    )


class MemoryGraph:
    """Every node's record in a dictionary: what files use in place of RocksDB.

    A file is known beforehand, so only its `repeated` ids are looked for, and remembered.
    """

    def __init__(self, layout: Layout, repeated: ArrayLike = ()) -> None:
        self._layout = layout
        self._repeated = np.unique(np.asarray(repeated, np.int64))
        self._records: dict[int, bytes] = {}
        self._seen: dict[bytes, bytes] = {}

    def observe(self, events: Records, probes: Flags | None = None) -> Batch:
        found = advance(
            self._layout,
            split(self._layout, events),
            self._load,
            self._recall,
            probes=False if probes is None else probes.repeat(2),
            made_up=~self._may_repeat(events).repeat(2),
        )
        self._records.update(found.records)
        seen = as_bytes(found.seen[self._may_repeat(found.seen)])
        self._seen.update((row[:KEY_BYTES], row) for row in seen)
        return Batch(events, found.contexts.reshape(-1, 2), found.entries)

    def _may_repeat(self, rows: Records) -> Flags:
        ids = rows["id"]
        return self._repeated.searchsorted(ids, "right") > self._repeated.searchsorted(ids)

    def _load(self, nodes: list[int]) -> list[bytes | None]:
        return list(map(self._records.get, nodes))

    def _recall(self, wanted: Records) -> Records:
        found = (self._seen.get(row[:KEY_BYTES], b"") for row in as_bytes(wanted))
        return np.frombuffer(b"".join(found), wanted.dtype)
