"""Node updates: an event as each of its nodes sees it. State is partitioned by node."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.layout import Layout, Records
from sdgad_core.events.operations import Operations


class NodeUpdates(NamedTuple):
    nodes: NDArray[np.int64]  # [M]
    entries: Records  # [M] of Layout.entry
    operations: Operations  # [M]

    @property
    def self_loops(self) -> NDArray[np.bool_]:
        """[M]: the incoming side of a payment to oneself, which follows its outgoing side."""
        loops: NDArray[np.bool_] = (self.nodes == self.entries["peer"]) & ~self.entries["outgoing"]
        return loops


def split(layout: Layout, events: Records, operations: Operations) -> NodeUpdates:
    """Event by event, an update for each of `layout.roles`."""
    nodes = np.column_stack([events[role] for role in layout.roles])
    entries = np.empty(nodes.shape, layout.entry)
    for field in ("id", "time", "numeric", "categorical"):
        entries[field] = events[field][:, None]
    # The payer's counterparty is the payee, and every other node's is the payer.
    for role, column in zip(layout.roles, entries.T, strict=True):
        column["peer"] = events["dst" if role == "src" else "src"]
        column["outgoing"] = role == "src"
    return NodeUpdates(nodes.ravel(), entries.ravel(), operations.repeat(len(layout.roles)))
