"""CAWN (Wang et al., 2021): causal anonymous walks of one step."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sdgad_core.inputs import Widths
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.encoders.sequences import (
    EVENT,
    HISTORY,
    SELF,
    SequenceEncoder,
    Sequences,
    occurrences,
    weighted_mean,
)
from sdgad_core.model.encoders.time_encoding import TimeEncoding
from sdgad_core.model.encoders.transformer import PostNormBlock
from sdgad_core.model.encoders.walks import WalkSampler


class CAWN(SequenceEncoder):
    """A BiLSTM reads each walk, the walks attend to each other, and their mean is the embedding.

    Each place of a sequence stands for the walk from the endpoint to it, and the endpoint's own
    for a walk that cannot leave. A walk drawn n times is encoded once, with weight n. The current
    event is one more walk.
    """

    def __init__(self, widths: Widths, architecture: Architecture) -> None:
        super().__init__(architecture)
        hidden, width = architecture.hidden, architecture.width
        half = (width + 1) // 2
        self.sampler = WalkSampler(architecture.walks)
        self.time_encoding = TimeEncoding(architecture.frequencies)
        self.position = nn.Sequential(nn.Linear(2, width), nn.ReLU(), nn.Linear(width, width))
        self.features = nn.Linear(sum(widths) + architecture.frequencies, hidden)
        self.feature_reader = WalkReader(hidden + width, hidden)
        self.position_reader = WalkReader(width, half)
        self.merge = nn.Linear(2 * (hidden + half), hidden)
        self.blocks = nn.ModuleList(PostNormBlock(architecture) for _ in range(architecture.layers))
        self.output = nn.Linear(hidden, width, bias=False)

    def embed(self, sequences: Sequences) -> Tensor:
        walks = self.architecture.walks
        ages, present = sequences.ages[..., HISTORY], sequences.present[0, ..., HISTORY]
        taken = pad(self.sampler(sequences.seeds, ages, present), (0, 2)).float()

        positions = self.position(anonymise(sequences.nodes, taken / walks)).sum(-2)
        times = self.time_encoding(sequences.ages)
        features = self.features(
            torch.cat([sequences.node_features, sequences.edge_features, times], -1)
        )
        readings = [
            self.feature_reader(torch.cat([features, positions], -1)),
            self.position_reader(positions),
        ]
        tokens = self.merge(torch.cat(readings, -1))[None]

        weights = taken.repeat(2, 1, 1, 1)
        weights[..., SELF] = walks - taken.sum(-1)
        weights[..., EVENT] = sequences.present[..., EVENT]
        for block in self.blocks:
            tokens = block(tokens, tokens, weights)
        embeddings: Tensor = self.output(weighted_mean(tokens, weights))
        return embeddings


def anonymise(nodes: Tensor, shares: Tensor) -> Tensor:
    """All that is kept of a node's identity: the share of walks that reach it at each step.

    `shares` is [2, N, T]. The result is [2, N, T, own walks or the other endpoint's, step].
    """
    starts = torch.stack([nodes[..., SELF], nodes[..., SELF].flip(0)], -1)
    at_start = nodes[..., None] == starts[..., None, :]
    return torch.stack([at_start.float(), occurrences(nodes, shares)], -1)


class WalkReader(nn.Module):
    """A bidirectional LSTM's output at the end of each walk.

    It is written out because all of an endpoint's walks share their first step, and because
    cuDNN's LSTM rounds to TF32. At the end of a walk, the backward direction has read one step.
    """

    def __init__(self, columns: int, hidden: int) -> None:
        super().__init__()
        self.onward = nn.Linear(columns, 4 * hidden)
        self.recurrent = nn.Linear(hidden, 4 * hidden, bias=False)
        self.back = nn.Linear(columns, 3 * hidden)

    def forward(self, places: Tensor) -> Tensor:
        """From [..., T, columns] to [..., T, 2 * hidden]."""
        *start_gates, _ = self.onward(places[..., SELF:EVENT, :]).chunk(4, -1)
        start, start_cell = _step(start_gates)
        *gates, forget = (self.onward(places) + self.recurrent(start)).chunk(4, -1)
        onward, _ = _step(gates, kept=forget.sigmoid() * start_cell)
        onward[..., SELF:EVENT, :] = start
        back, _ = _step(self.back(places).chunk(3, -1))
        return torch.cat([onward, back], -1)


def _step(gates: Sequence[Tensor], kept: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
    """An LSTM's output and cell, from its gates and what it keeps of the cell before."""
    admit, candidate, emit = gates
    cell = admit.sigmoid() * candidate.tanh() + kept
    return emit.sigmoid() * cell.tanh(), cell
