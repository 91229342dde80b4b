"""One window's payments to its rings: propose dense groups, train GDSA without them, and rank."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.rings.graph import Graph, Nodes
from sdgad_core.rings.proposals import Proposal, propose

_BINS = 32
_MERCHANT_PAYS = 0.1  # at most this many accounts, for each one that pays it
_COMMON = 0.25  # where groups hold this share of the accounts, being in one is ordinary
# A high priority. These were chosen on Bitcoin OTC and UCI; docs/rings.md shows others.
_LEAST_SURPRISE = 20.0
_ENOUGH_SURPRISE = 60.0  # where GDSA has no view
_MOST_CREDIT = 0.25  # how far a greater surprise can outweigh GDSA's view that a group is natural


class Payments(NamedTuple):
    src: Nodes  # [N], each below `accounts`
    dst: Nodes
    times: NDArray[np.int64]
    accounts: int


class Group(NamedTuple):
    proposal: Proposal
    payments: Nodes  # the rows of those between its nodes
    gdsa: float  # the members' mean s
    high: bool

    @property
    def score(self) -> float:
        """From 0.5 up for a high priority. Within each half, structure and GDSA both count."""
        odds = math.exp(min(self.gdsa, 30)) * self.proposal.surprise / _ENOUGH_SURPRISE
        return (self.high + odds / (1 + odds)) / 2


def sweep(
    payments: Payments, least_members: int = 6, device: str = "cpu", threads: int = 1
) -> list[Group]:
    """Best first. The order of the payments does not matter, but the accounts' numbers do."""
    graph = Graph.of(payments.accounts, payments.src, payments.dst)
    if not (proposals := propose(graph, merchants_of(payments), least_members)):
        return []
    within = _payments_within(proposals, payments)

    import torch  # only now, since it takes seconds to load

    torch.set_num_threads(threads)
    opinions = _ask_gdsa(graph, payments, proposals, np.concatenate(within), device)
    bar = _bar(graph, proposals)

    def is_high(surprise: float, s: float) -> bool:
        return surprise >= bar and s + min(math.log(surprise / _ENOUGH_SURPRISE), _MOST_CREDIT) > 0

    groups = [
        Group(proposal, rows, s, is_high(proposal.surprise, s))
        for proposal, rows, s in zip(proposals, within, opinions, strict=True)
    ]
    return sorted(groups, key=lambda group: -group.score)


def merchants_of(payments: Payments) -> NDArray[np.bool_]:
    """The accounts that are paid and, but for a few refunds, do not pay."""
    src, dst, _, size = payments
    pairs = np.unique((src * size + dst)[src != dst])
    payees, payers = (np.bincount(end, minlength=size) for end in np.divmod(pairs, size or 1))
    return (payers > 0) & (payees <= _MERCHANT_PAYS * payers)


def _payments_within(proposals: Sequence[Proposal], payments: Payments) -> list[Nodes]:
    src, dst = payments.src, payments.dst
    grouped = np.zeros(payments.accounts, bool)
    grouped[np.concatenate([proposal.nodes for proposal in proposals])] = True
    rows = np.flatnonzero(grouped[src] & grouped[dst] & (src != dst))
    rows = rows[np.argsort(src[rows], kind="stable")]
    starts = np.searchsorted(src[rows], np.arange(payments.accounts + 1))
    within = []
    for nodes in (proposal.nodes for proposal in proposals):
        made = np.concatenate([rows[starts[node] : starts[node + 1]] for node in nodes])
        within.append(made[np.isin(dst[made], nodes)])
    return within


def _ask_gdsa(
    graph: Graph, payments: Payments, proposals: Sequence[Proposal], suspect: Nodes, device: str
) -> list[float]:
    """GDSA would learn whatever it is trained on as normal, so it never sees the groups' payments.

    An account's features are when it was otherwise active. Of one that was not, GDSA has no view.
    """
    from sdgad_core.rings import gdsa

    bins = np.searchsorted(np.sort(payments.times), payments.times) * _BINS // len(payments.times)
    src, dst, bins = (np.delete(column, suspect) for column in (payments.src, payments.dst, bins))
    cells = np.concatenate([src * _BINS + bins, dst * _BINS + bins])
    counts = np.bincount(cells, minlength=graph.size * _BINS).reshape(-1, _BINS).astype(np.float32)
    totals = counts.sum(axis=1)
    features = counts / np.maximum(totals, 1)[:, None]

    model = gdsa.fit(Graph.of(graph.size, src, dst), features, gdsa.Recipe(), device=device)
    members = np.unique(np.concatenate([proposal.members for proposal in proposals]))
    s = np.where(totals[members] > 0, gdsa.score(model, graph, features, members), 0)
    return [float(s[np.searchsorted(members, proposal.members)].mean()) for proposal in proposals]


def _bar(graph: Graph, proposals: Sequence[Proposal]) -> float:
    """The least surprise of a high priority. Among circles of friends, a ring must stand out."""
    grouped = len(np.unique(np.concatenate([proposal.members for proposal in proposals])))
    if len(proposals) < 10 or grouped < _COMMON * np.count_nonzero(graph.degrees):
        return _LEAST_SURPRISE
    lower, upper = np.percentile([proposal.surprise for proposal in proposals], [25, 75])
    return max(_LEAST_SURPRISE, float(upper + 2 * (upper - lower)), 1.25 * float(upper))
