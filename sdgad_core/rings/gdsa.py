"""GDSA (Yan et al., ICME 2023): a GCN learns to tell real nodes from those of a shuffled graph.

A node that then looks shuffled has neighbors unlike itself. The numbers are those of the paper's
supplement: algorithm 1, and its equations.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sdgad_core.rings.graph import Graph, Nodes

Features = NDArray[np.float32]

_CLIQUE = 5  # nodes in each of view 2's
_SPARSE_BELOW = 0.05  # share of the features that are not zero


@dataclass(frozen=True)
class GdsaSettings:
    """The defaults are for transaction graphs."""

    width: int = 64
    rate: float = 5e-3
    epochs: int = 200
    masked: float = 0.2  # w: the share of feature columns that an epoch zeroes
    shuffled: bool = True  # view 1
    coverage: float = 0.9  # view 2: Theorem 1's E, from which k follows. 0 turns it off.
    most_nodes: int = 16_384  # a larger graph is learnt from a sample of them, with all their edges


def disturbed_edges(edges: int, epochs: int, coverage: float) -> float:
    """Theorem 1, solved for k: E = 1 − ((t − k) / t)^R."""
    return edges * (1 - math.pow(1 - coverage, 1 / epochs))


class Sparse:
    """A constant sparse matrix. torch would transpose it anew for each backward pass."""

    def __init__(
        self, places: Nodes, values: Features, shape: tuple[int, ...], device: str
    ) -> None:
        """`places` is [2, entries]."""
        self._entries = torch.sparse_coo_tensor(
            torch.as_tensor(places), torch.as_tensor(values), shape, check_invariants=True
        ).to(device)
        self.rows = _compressed(self._entries)

    @cached_property
    def columns(self) -> Tensor:
        return _compressed(self._entries.t())

    def __matmul__(self, dense: Tensor) -> Tensor:
        product: Tensor = _Product.apply(self, dense)
        return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: Sparse, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix.rows @ dense

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix.columns @ gradients[0]


def _compressed(entries: Tensor) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return entries.to_sparse_csr()


class AdjacencyRows:
    """Some rows of Â = D^-½ (A + I) D^-½."""

    def __init__(self, graph: Graph, rows: Nodes, device: str) -> None:
        place = np.full(graph.size, -1)
        place[rows] = np.arange(len(rows))
        tails, heads = np.hstack([graph.edges, graph.edges[::-1], [rows, rows]])
        wanted = place[tails] >= 0
        places = np.stack([place[tails[wanted]], heads[wanted]])
        ones = np.ones(places.shape[1], np.float32)
        self._links = Sparse(places, ones, (len(rows), graph.size), device)
        self._degrees = torch.tensor(graph.degrees + 1.0, dtype=torch.float32, device=device)
        self.rows = torch.tensor(rows, device=device)

    def with_cliques(self, cliques: Tensor) -> Callable[[Tensor], Tensor]:
        """View 2: the product with Â, once these rows [C, 5] are joined to each other.

        Where two of them were neighbors already, the edge counts twice.
        """
        places, nodes = cliques.flatten(), self.rows[cliques]
        more = self._degrees.new_full((len(places),), _CLIQUE - 1)
        scale = self._degrees.index_add(0, nodes.flatten(), more).rsqrt()[:, None]

        def product(values: Tensor) -> Tensor:
            values = scale * values
            mates = values[nodes].sum(dim=1, keepdim=True) - values[nodes]
            return scale[self.rows] * (self._links @ values).index_add(
                0, places, mates.flatten(0, 1)
            )

        return product


class Gdsa(nn.Module):
    def __init__(self, features: int, width: int, generator: torch.Generator) -> None:
        super().__init__()

        def weights(*shape: int) -> nn.Parameter:
            return nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape), generator=generator))

        self.encoder, self.bias = weights(features, width), nn.Parameter(torch.zeros(width))
        self.activation = nn.PReLU()
        self.readout, self.offset = weights(width, width), nn.Parameter(torch.zeros(width))

    def forward(
        self, x: Tensor | Sparse, mask: Tensor, mixers: list[Callable[[Tensor], Tensor]]
    ) -> Tensor:
        """s, for each way to mix the nodes' rows. The narrower of X and X W is what is mixed."""
        encoder = self.encoder * mask[:, None]
        if isinstance(x, Sparse):
            projected = x @ encoder
            hidden = torch.stack([mix(projected) for mix in mixers])
        else:
            hidden = torch.stack([mix(x) for mix in mixers]) @ encoder
        embedded: Tensor = self.activation(hidden + self.bias)  # Eq. 8
        # Eq. 9 sums a linear layer's outputs, which is a product with the sum of its columns.
        return embedded @ self.readout.sum(dim=1) + self.offset.sum()


def fit(
    graph: Graph, features: Features, settings: GdsaSettings, seed: int = 0, device: str = "cpu"
) -> Gdsa:
    """The weights of the epoch with the lowest loss. Every device draws the same numbers."""
    random = np.random.default_rng(seed)
    x, (size, columns) = _on_device(features, device), features.shape
    rows = np.sort(random.permutation(size)[: settings.most_nodes])
    near = AdjacencyRows(graph, rows, device)
    k = disturbed_edges(int(graph.degrees[rows].sum()) // 2, settings.epochs, settings.coverage)
    count = min(math.ceil(k / math.comb(_CLIQUE, 2) - 0.5), len(rows) // _CLIQUE)
    count = max(count, 1) if k and len(rows) >= _CLIQUE else 0

    def tensor(values: NDArray[Any]) -> Tensor:
        return torch.as_tensor(values, device=device)

    model = Gdsa(columns, settings.width, torch.Generator().manual_seed(seed)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), settings.rate, fused=True)
    targets = tensor(np.repeat(np.array([[0], [1]], np.float32), len(rows), axis=1))
    lowest, best = math.inf, model.state_dict()
    for _ in range(settings.epochs):
        # Lines 4 to 6: augmentation, view 1 and view 2.
        mask = tensor(random.permutation(columns) >= round(settings.masked * columns))
        order = tensor(random.permutation(size) if settings.shuffled else np.arange(size))
        cliques = random.choice(len(rows), (count, _CLIQUE), replace=False)
        mix = near.with_cliques(tensor(cliques))
        # Lines 7 to 10. Eq. 10 is printed without its minus sign and its sigmoid.
        s = model(x, mask, [mix, lambda values, mix=mix, order=order: mix(values[order])])
        loss = nn.functional.binary_cross_entropy_with_logits(s, targets)
        if loss.item() < lowest:
            lowest, best = loss.item(), {k: v.clone() for k, v in model.state_dict().items()}
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    model.load_state_dict(best)
    return model


@torch.no_grad()
def score(model: Gdsa, graph: Graph, features: Features, rows: Nodes) -> NDArray[np.float64]:
    """s for these distinct nodes, on the graph as it is: above 0, one looks shuffled."""
    device = str(model.bias.device)
    near = AdjacencyRows(graph, rows, device)
    mix = near.with_cliques(near.rows.new_empty((0, _CLIQUE)))
    s: Tensor = model(_on_device(features, device), model.bias.new_ones(features.shape[1]), [mix])
    return s[0].double().cpu().numpy()


def _on_device(features: Features, device: str) -> Tensor | Sparse:
    if np.count_nonzero(features) >= _SPARSE_BELOW * features.size or features.shape[1] <= 64:
        return torch.as_tensor(features, device=device)
    places = np.nonzero(features)
    return Sparse(np.stack(places), features[places], features.shape, device)
