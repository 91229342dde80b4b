"""Node updates: an event or a report as each of its nodes sees it. State is partitioned by node."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.layout import DST, NO_NODE, SRC, Layout, Records, nodes_of
from sdgad_core.events.operations import Operations

# The fields are those of `Layout.report`.
REPORT_UPDATE = np.dtype(
    [
        ("node", "<i8"),
        ("outgoing", "?"),
        ("id", "<i8"),
        ("time", "<i8"),
        ("fraud", "?"),
        ("labeled_at", "<i8"),
        ("due", "<i8"),
    ]
)
NO_REPORTS = np.empty(0, REPORT_UPDATE)


class NodeUpdates(NamedTuple):
    nodes: NDArray[np.int64]  # [M]
    entries: Records  # [M] of Layout.entry
    operations: Operations  # [M]
    roles: NDArray[np.uint8]  # [M]: places in `Layout.roles`
    parties: NDArray[np.int64]  # [M, roles or 0]: its event's nodes, under `Layout.counts_parties`

    @property
    def self_loops(self) -> NDArray[np.bool_]:
        """[M]: the incoming side of a payment to oneself, which follows its outgoing side."""
        loops: NDArray[np.bool_] = (self.nodes == self.entries["peer"]) & ~self.entries["outgoing"]
        return loops


def split(layout: Layout, events: Records, operations: Operations) -> NodeUpdates:
    """Event by event, an update for each of `layout.roles`."""
    nodes = nodes_of(events)
    entries = np.empty(nodes.shape, layout.entry)
    for field in ("id", "time", "numeric", "categorical"):
        entries[field] = events[field][:, None]
    # The payer's counterparty is the payee, and every other node's is the payer.
    for role, column in zip(layout.roles, entries.T, strict=True):
        column["peer"] = events["dst" if role == "src" else "src"]
        column["outgoing"] = role == "src"
    count, roles = len(layout.roles), np.empty(nodes.shape, np.uint8)
    roles[:] = range(count)
    parties = nodes[:, : count * layout.counts_parties].repeat(count, axis=0)
    return NodeUpdates(
        nodes.ravel(), entries.ravel(), operations.repeat(count), roles.ravel(), parties
    )


def split_reports(reports: Records) -> Records:
    """Report by report, a `REPORT_UPDATE` for each node that it names."""
    nodes = nodes_of(reports)
    named = nodes != NO_NODE
    named[:, DST] &= nodes[:, DST] != nodes[:, SRC]  # a payment to oneself is an outgoing one
    rows, roles = named.nonzero()
    updates = np.empty(len(rows), REPORT_UPDATE)
    updates["node"], updates["outgoing"] = nodes[named], roles == SRC
    for field in ("id", "time", "fraud", "labeled_at", "due"):
        updates[field] = reports[field][rows]
    return updates
