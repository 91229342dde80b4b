"""Moves the nodes of a store through a batch of updates."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sdgad_core.events.batch import drop_unseen, join
from sdgad_core.events.layout import Layout, Records, Repeat
from sdgad_core.events.operations import ERASES, IS_REMEMBERED
from sdgad_core.events.repeats import NONE
from sdgad_core.events.updates import NodeUpdates
from sdgad_core.state.deduplication import find_repeats, seen_ids
from sdgad_core.state.kernel import ContextColumns, EntryColumns, NodeColumns, walk
from sdgad_core.state.records import NodeRecords, pack, unpack


class NodeStore(Protocol):
    """The nodes' records and seen ids: in dictionaries for a file, and in RocksDB for a site."""

    def load(self, nodes: list[int]) -> Sequence[bytes | None]: ...

    def recall(self, wanted: Records, lifetime: int) -> Records:
        """The seen ids that have the keys of these, and may be within `lifetime` of their times."""

    def save(self, records: dict[int, bytes], seen: Records) -> None:
        """A record is empty where its node has no history."""


class NodeContexts(NamedTuple):
    contexts: Records  # [M] of Layout.context, one for each update
    entries: Records  # [E] of Layout.entry
    former: Records  # of Layout.entry: for each update that is a changed repeat, the copy before it


def advance(layout: Layout, updates: NodeUpdates, store: NodeStore) -> NodeContexts:
    """Gives each update its context and then applies it, just as if they came one at a time.

    A repeat gets its context and leaves no trace. The store is loaded once and saved once.
    """
    order = np.argsort(updates.nodes, kind="stable")
    nodes, counts = np.unique(updates.nodes, return_counts=True)
    keys, places = nodes.tolist(), np.empty_like(order)
    places[order] = np.arange(len(nodes)).repeat(counts)
    headers, sizes, stored = records = unpack(layout, store.load(keys))

    # The kernel moves only indices into this pool.
    pool = join([updates.entries, stored])
    columns = EntryColumns.of(pool)

    found = find_repeats(layout, updates, places, records, columns, store.recall)
    if len(found.recalled):
        pool = join([pool, found.recalled])
        columns = EntryColumns.of(pool)
    erasing = ERASES[updates.operations]
    read_only = ~IS_REMEMBERED[updates.operations] | updates.self_loops
    read_only |= found.repeats != Repeat.NONE
    hidden = np.where(found.repeats == Repeat.CHANGED, found.firsts, NONE)

    state = NodeColumns(sizes, *(headers[field].copy() for field in NodeColumns._fields[1:]))
    contexts = np.empty(len(order), layout.context)
    filled = ContextColumns(*(contexts[field].copy() for field in ContextColumns._fields))
    limits = layout.history, layout.expiry or np.iinfo(np.int64).max, layout.id_lifetime

    log, kept, evicted = walk(
        *limits, columns, order, counts, erasing, read_only, hidden, state, filled
    )

    for field in ContextColumns._fields:
        contexts[field] = getattr(filled, field)
    contexts["repeat"] = found.repeats
    # Nothing is scored for these, so they are late only if they should have been the first copy.
    same = np.flatnonzero(found.repeats == Repeat.SAME)
    contexts["late"][same] = columns.time[same] < columns.time[found.firsts[same]]
    for field in NodeColumns._fields[1:]:
        headers[field] = getattr(state, field)
    values = pack(NodeRecords(headers, state.size, pool.take(kept)))
    seen = join([seen_ids(nodes[evicted[:, 0]], pool.take(evicted[:, 1])), found.seen])
    store.save(dict(zip(keys, values, strict=True)), seen)
    return NodeContexts(contexts, pool.take(log[drop_unseen(contexts, len(log))]), found.former)
