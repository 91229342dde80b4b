"""A group of customers is parted only where it is several rings."""

from itertools import product

import numpy as np
import pytest

from sdgad_core.rings.graph import Graph
from sdgad_core.rings.growth import WeightedGraph, prune_all, split

MERCHANTS, ACCOUNTS, CHANCE = 100, 1100, 0.02  # the merchants are numbered first


def whole_and_parts(pairs):
    """The nodes of the group that all these pairs make, and those of its parts."""
    starts, heads, _ = Graph.of(ACCOUNTS, *np.transpose(pairs)).adjacency()
    side = (np.arange(ACCOUNTS) < MERCHANTS).astype(np.int64)
    weighted = WeightedGraph(
        starts, heads, np.full(len(heads), -np.log(CHANCE)), side, np.bincount(side)
    )
    (whole,), (surprise,) = prune_all(weighted, np.unique(pairs)[None])
    parts = split(weighted, whole, surprise, least_members=6)
    return sorted(whole[whole >= 0].tolist()), sorted(nodes.tolist() for nodes, _ in parts)


def test_rings_with_merchants_in_common_keep_their_own_members():
    shops = [0, 1, 2, 3, 4, 5], [0, 1, 6, 7, 8, 9], [2, 3, 4, 7, 8, 9]
    rings = [(range(200 + n, 236, 3), merchants) for n, merchants in enumerate(shops)]
    whole, parts = whole_and_parts([pair for ring in rings for pair in product(*ring)])
    assert len(whole) == 36 + 10
    assert parts == [[*merchants, *members] for members, merchants in rings]


@pytest.mark.parametrize("density", [1, 0.8, 0.6])
def test_one_large_ring_stays_whole(density):
    pairs = np.array(list(product(range(200, 230), range(8))))
    whole, parts = whole_and_parts(pairs[np.random.default_rng(1).random(len(pairs)) < density])
    assert len(whole) >= 12 + 8
    assert parts == [whole]
