"""Finds groups whose edges are unlikely under the null model, by growing them from seeds.

A group S with e of its P possible edges, and so density q = e / P, has the surprise

    Σ_edges −ln p_uv  +  e ln q + (P − e) ln(1 − q)  −  ln C(n, |S|).

The first two terms are a log likelihood ratio, less its small share from the absent edges. The last
pays for choosing S among all groups of its size. So under the null model a positive surprise is
rare in a graph of any size, and needs no threshold of its own.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.compiling import compiled

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

MOST_NODES = 60
_LEAST_TIED = 0.2  # of its possible partners, for a node to be in a group
_USUAL_SIZE = 10  # of a group, where one more node costs ln(n / 10) to name
_PATIENCE = 3  # additions that may make a group worse, before one makes it better


class Ties(NamedTuple):
    """A graph as CSR. Side 1 holds the merchants, and is empty if any node may pay any other."""

    starts: Integers  # [n + 1]
    heads: Integers  # [2t]
    weights: Floats  # [2t]: −ln p
    side: Integers  # [n]
    population: Integers  # [2]: nodes on each side


class _Tally(NamedTuple):
    """Of the group that is growing."""

    inside: NDArray[np.bool_]  # [n]
    links: Integers  # [n]: each node's edges into it
    weight: Floats  # [n]: theirs
    sizes: Integers  # [2]: its nodes on each side
    totals: Floats  # [2]: its edges, and their weight


@compiled
def find_seeds(ties: Ties) -> tuple[Integers, Floats]:
    """For each node of side 0: the one whose shared neighbors surprise most, and how much."""
    starts, heads, weights, side, population = ties
    size, cost = len(side), math.log(1 + (population[1] or population[0]) / _USUAL_SIZE)
    partner, strength = np.full(size, -1), np.zeros(size)
    shared, gain, met = np.zeros(size, np.int64), np.zeros(size), np.empty(size, np.int64)
    for u in np.flatnonzero(side == 0):
        count = 0
        for first in range(starts[u], starts[u + 1]):
            for second in range(starts[heads[first]], starts[heads[first] + 1]):
                v = heads[second]
                if shared[v] == 0:
                    met[count] = v
                    count += 1
                shared[v] += 1
                gain[v] += max(weights[first] + weights[second] - cost, 0.0)
        for v in met[:count]:
            if v != u and shared[v] >= 2 and gain[v] > strength[u]:
                partner[u], strength[u] = v, gain[v]
            shared[v], gain[v] = 0, 0.0
    return partner, strength


@compiled
def grow_all(ties: Ties, seeds: Integers, partner: Integers) -> tuple[Integers, Floats]:
    """Each group's nodes, padded with -1, and its surprise. Seeds within a group are skipped."""
    tally = _empty_tally(len(ties.side))
    groups, surprises = np.full((len(seeds), MOST_NODES), -1), np.zeros(len(seeds))
    home, found = np.full(len(ties.side), -1), 0
    for u in seeds:
        if home[u] < 0 or home[u] != home[partner[u]]:
            nodes = _grow(ties, tally, u, partner[u])
            surprises[found] = _prune(ties, tally, nodes)
            for place in range(len(nodes)):
                _move(ties, tally, nodes[place], -1)
                if surprises[found] > 0:
                    groups[found, place], home[nodes[place]] = nodes[place], found
            found += surprises[found] > 0
    return groups[:found], surprises[:found]


@compiled
def prune_all(ties: Ties, groups: Integers) -> tuple[Integers, Floats]:
    """What is left of each group, and its surprise. Both sets of groups are padded with -1."""
    tally = _empty_tally(len(ties.side))
    left, surprises = np.full_like(groups, -1), np.zeros(len(groups))
    for row in range(len(groups)):
        nodes = [node for node in groups[row] if node >= 0]
        for node in nodes:
            _move(ties, tally, node, 1)
        surprises[row] = _prune(ties, tally, nodes)
        for place, node in enumerate(nodes):
            _move(ties, tally, node, -1)
            left[row, place] = node
    return left, surprises


@compiled
def _empty_tally(size: int) -> _Tally:
    return _Tally(
        np.zeros(size, np.bool_),
        np.zeros(size, np.int64),
        np.zeros(size),
        np.zeros(2, np.int64),
        np.zeros(2),
    )


@compiled
def _grow(ties: Ties, tally: _Tally, u: int, v: int) -> list[int]:
    """Adds the best neighbor again and again, and goes back to the best group that it passed."""
    nodes, near = [u], [u]
    best, kept, chosen = -np.inf, 0, v
    _add(ties, tally, u, near)
    while chosen >= 0 and len(nodes) < min(max(kept, 3) + 1 + _PATIENCE, MOST_NODES):
        nodes.append(chosen)
        _add(ties, tally, chosen, near)
        chosen, most = -1, -np.inf
        for node in near:
            if not tally.inside[node] and _is_tied(ties, tally, node):
                surprise = _surprise(ties, tally, node, 1)
                if surprise > most:
                    chosen, most = node, surprise
        surprise = _surprise(ties, tally, u, 0)
        if len(nodes) > 3 and surprise > best:  # a pair costs less to name than any ring
            best, kept = surprise, len(nodes)
    while len(nodes) > kept:
        _move(ties, tally, nodes.pop(), -1)
    return nodes


@compiled
def _prune(ties: Ties, tally: _Tally, nodes: list[int]) -> float:
    """Removes the nodes that are loosely tied or add nothing. Returns the surprise that is left."""
    while len(nodes) > 3:
        worst, most = -1, _surprise(ties, tally, nodes[0], 0)
        for place, node in enumerate(nodes):
            without = _surprise(ties, tally, node, -1) if _is_tied(ties, tally, node) else np.inf
            if without > most:
                worst, most = place, without
        if worst < 0:
            return most
        _move(ties, tally, nodes.pop(worst), -1)
    return 0.0


@compiled
def _add(ties: Ties, tally: _Tally, node: int, near: list[int]) -> None:
    """`near` gathers the nodes that have two edges into the group."""
    _move(ties, tally, node, 1)
    for other in ties.heads[ties.starts[node] : ties.starts[node + 1]]:
        if tally.links[other] == 2:
            near.append(other)


@compiled
def _move(ties: Ties, tally: _Tally, node: int, sign: int) -> None:
    """Into the group, or out of it."""
    tally.inside[node] = sign > 0
    tally.sizes[ties.side[node]] += sign
    tally.totals[0] += sign * tally.links[node]
    tally.totals[1] += sign * tally.weight[node]
    for at in range(ties.starts[node], ties.starts[node + 1]):
        tally.links[ties.heads[at]] += sign
        tally.weight[ties.heads[at]] += sign * ties.weights[at]


@compiled
def _is_tied(ties: Ties, tally: _Tally, node: int) -> bool:
    partners = tally.sizes[1 - ties.side[node]] if ties.population[1] else tally.sizes[0]
    return bool(tally.links[node] >= max(2, _LEAST_TIED * partners))


@compiled
def _surprise(ties: Ties, tally: _Tally, node: int, sign: int) -> float:
    """Of the group with this node (1), without it (-1), or as it is (0)."""
    merchants = tally.sizes[1] + sign * ties.side[node]
    others = tally.sizes[0] + sign * (1 - ties.side[node])
    pairs = others * merchants if ties.population[1] else others * (others - 1) // 2
    edges = tally.totals[0] + sign * tally.links[node]
    surprise: float = tally.totals[1] + sign * tally.weight[node]
    if 0 < edges < pairs:
        surprise += edges * math.log(edges / pairs) + (pairs - edges) * math.log1p(-edges / pairs)
    surprise -= _log_choices(ties.population[0], others)
    return surprise - _log_choices(ties.population[1], merchants)


@compiled
def _log_choices(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
