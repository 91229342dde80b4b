"""What the graph would be if nothing but its degrees mattered.

In the most random graph that keeps every degree on average, u and v are linked with probability
x_u x_v / (1 + x_u x_v). The simpler d_u d_v / 2t fails beside a merchant whom everybody pays.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats
from sdgad_core.rings.graph import Graph, Nodes

_ITERATIONS = 100


@dataclass(frozen=True)
class NullModel:
    fitness: Floats  # [n]: x
    merchant: NDArray[np.bool_]  # [n]. If there are any, each edge joins one to a customer.

    @classmethod
    def fit(cls, graph: Graph, merchant: NDArray[np.bool_]) -> "NullModel":
        """Nodes of one degree and side share their x, so there are at most 4√t to find."""
        kinds, kind, counts = np.unique(
            2 * graph.degrees + merchant, return_inverse=True, return_counts=True
        )
        degree, side = np.divmod(kinds, 2)
        partners = (
            counts * (side[:, None] != side) if merchant.any() else counts - np.eye(len(kinds))
        )
        x = degree / np.sqrt(2 * len(graph) + 1)
        for _ in range(_ITERATIONS):
            reach = (partners * x / (1 + np.outer(x, x))).sum(axis=1)
            x = np.sqrt(x * degree / np.maximum(reach, 1e-300))  # a whole step would oscillate
        return cls(x[kind], merchant)

    def chance(self, u: Nodes, v: Nodes) -> Floats:
        """That there is an edge, where there may be one."""
        odds = self.fitness[u] * self.fitness[v]
        return odds / (1 + odds)

    def pairs(self, nodes: Nodes) -> Nodes:
        """[2, P]: the edges that these nodes could have."""
        pairs: Nodes = nodes[np.stack(np.triu_indices(len(nodes), 1))]
        sides = self.merchant[pairs]
        return pairs[:, sides[0] != sides[1]] if sides.any() else pairs
