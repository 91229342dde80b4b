"""CAWN (Wang et al., 2021): causal anonymous walks of one step."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sdgad_core.events.layout import SECOND
from sdgad_core.inputs.preparation import Widths
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.encoders.sequences import (
    EVENT,
    HISTORY,
    SELF,
    SequenceEncoder,
    Sequences,
    TimeEncoding,
    occurrences,
    weighted_mean,
)
from sdgad_core.model.encoders.transformer import PostNormBlock

_WORD = 2**32 - 1
# The odds fall by 1% in a tick, which is exp(−αt) at the authors' α of 10⁻⁶ a second.
_TICK, _TICKS = 10_000 * SECOND, 1200
_NEWEST_ODDS = 2**22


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


class WalkSampler(nn.Module):
    """Random walks of one step that favour recent interactions, seeded by the event.

    All of it is integer arithmetic that cannot overflow. A float rounded differently on another
    device could move a walk, and with it the score.
    """

    odds: Tensor  # [_TICKS], ending in 0

    def __init__(self, walks: int) -> None:
        super().__init__()
        self.walks = walks
        odds = accumulate(range(1, _TICKS), lambda last, _: last * 99 // 100, initial=_NEWEST_ODDS)
        self.register_buffer("odds", torch.tensor(list(odds)), persistent=False)

    def forward(self, seeds: Tensor, ages: Tensor, present: Tensor) -> Tensor:
        """How many of each endpoint's walks take each of its entries, as [2, N, L].

        The newest entry is last. Walks are drawn with replacement. An empty history has none.
        """
        absent = present == 0
        ticks = (ages - ages[..., -1:]) // _TICK
        ends = self.odds[ticks.clamp(0, _TICKS - 1)].masked_fill(absent, 0).cumsum(-1)
        points = _draws(seeds, self.walks) * ends[..., -1:] >> 32
        passed = (points[..., None, :] < ends[..., None]).sum(-1)
        return passed.diff(prepend=torch.zeros_like(passed[..., :1]))


def _draws(seeds: Tensor, count: int) -> Tensor:
    """[2, N, count] uniform 32-bit numbers."""
    state = _mix(_mix(seeds & _WORD) ^ (seeds >> 32 & _WORD))
    counters = torch.arange(1, 2 * count + 1, device=seeds.device).view(2, 1, count)
    return _mix(state[:, None] ^ _mix(counters))


def _mix(words: Tensor) -> Tensor:
    """A bijection of 32-bit words, in which each bit moves about half of the others."""
    for _ in range(2):
        words = (words ^ words >> 16) * 0x45D9F3B & _WORD
    return words ^ words >> 16
