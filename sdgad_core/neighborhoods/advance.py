"""Moves a set of nodes through a batch of half-events."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.batch import Batch, Halves, drop_unseen, join, split
from sdgad_core.layout import Layout, Records
from sdgad_core.neighborhoods import kernel
from sdgad_core.neighborhoods.records import Unpacked, pack, unpack

Load = Callable[[list[int]], Sequence[bytes | None]]
Flags = NDArray[np.bool_]


class Advanced(NamedTuple):
    contexts: Records  # [M] of Layout.context, one for each half
    entries: Records  # [E] of Layout.entry
    records: dict[int, bytes]  # the new record of each node in the batch; empty if it has none


def advance(
    layout: Layout,
    halves: Halves,
    load: Load,
    probes: Flags | bool = False,
    erasures: Flags | bool = False,
) -> Advanced:
    """Gives each half its context and then adds it, just as if they came one at a time.

    `load` is called once, with the batch's distinct nodes, and returns their stored records.
    The halves that `probes` marks get their contexts, and leave no trace. Those that
    `erasures` marks only erase their nodes.
    """
    order = np.argsort(halves.nodes, kind="stable")
    nodes, arrivals = np.unique(halves.nodes, return_counts=True)
    keys = nodes.tolist()
    headers, sizes, stored = unpack(layout, load(keys))

    # The kernel moves only indices into this pool: the halves, then the stored entries.
    pool = join([halves.entries, stored])
    columns = kernel.Pool(*(pool[field].copy() for field in kernel.Pool._fields))
    state = kernel.Nodes(sizes, *(headers[field].copy() for field in kernel.Nodes._fields[1:]))
    contexts = np.empty(len(order), layout.context)
    views = kernel.Views(*(contexts[field].copy() for field in kernel.Views._fields))
    # A payment to oneself is remembered once, as outgoing.
    echo = (halves.nodes == halves.entries["peer"]) & ~halves.entries["outgoing"]
    marks = echo | probes, np.zeros_like(echo) | erasures
    expiry = layout.expiry or np.iinfo(np.int64).max

    log, kept = kernel.walk(layout.history, expiry, columns, order, arrivals, *marks, state, views)

    for field in kernel.Views._fields:
        contexts[field] = getattr(views, field)
    for field in kernel.Nodes._fields[1:]:
        headers[field] = getattr(state, field)
    records = pack(Unpacked(headers, state.size, pool.take(kept)))
    entries = pool.take(log[drop_unseen(contexts, len(log))])
    return Advanced(contexts, entries, dict(zip(keys, records, strict=True)))


class MemoryGraph:
    """Every node's record in a dictionary: what files use in place of RocksDB."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._records: dict[int, bytes] = {}

    def observe(self, events: Records, probes: Flags | None = None) -> Batch:
        halves, unseen = split(self._layout, events), False if probes is None else probes.repeat(2)
        contexts, entries, records = advance(self._layout, halves, self._load, unseen)
        self._records.update(records)
        return Batch(events, contexts.reshape(-1, 2), entries)

    def _load(self, nodes: list[int]) -> list[bytes | None]:
        return list(map(self._records.get, nodes))
