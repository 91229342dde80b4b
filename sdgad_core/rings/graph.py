"""An undirected graph without loops or repeated edges."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Nodes = NDArray[np.int64]


@dataclass(frozen=True)
class Graph:
    size: int
    edges: Nodes  # [2, t], each once, with its lower node first

    @classmethod
    def of(cls, size: int, src: Nodes, dst: Nodes) -> "Graph":
        pairs = np.unique((np.minimum(src, dst) * size + np.maximum(src, dst))[src != dst])
        return cls(size, np.stack(np.divmod(pairs, max(size, 1))))

    def __len__(self) -> int:
        return len(self.edges[0])

    @cached_property
    def degrees(self) -> Nodes:
        return np.bincount(self.edges.ravel(), minlength=self.size)

    def keeping(self, edges: NDArray[np.bool_]) -> "Graph":
        return Graph(self.size, self.edges[:, edges])

    def adjacency(self) -> tuple[Nodes, Nodes, Nodes]:
        """As CSR: where each node's neighbors start, the neighbors in order, and their edges."""
        tails, heads = self.edges[::-1].ravel(), self.edges.ravel()
        order = np.argsort(tails, kind="stable")
        return np.append(0, self.degrees.cumsum()), heads[order], order % max(len(self), 1)
