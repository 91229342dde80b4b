"""Each endpoint's neighborhood as the sequence of Eq. 3, for the encoders that attend over it."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sdgad_core.events.layout import SECOND
from sdgad_core.inputs.preparation import Inputs
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.encoders.protocol import Embeddings

# The places in a sequence.
HISTORY, SELF, EVENT = slice(-2), -2, -1

# A pass needs a few hundred bytes for each of these.
_CPU_CELLS, _GPU_CELLS = 2**19, 2**23


class Sequences(NamedTuple):
    """T = L + 2 places: the history, newest last, then the endpoint, then the current event.

    Eq. 4's two embeddings are two views of one sequence, which differ only in `present`.
    """

    nodes: Tensor  # [2, N, T], arbitrary where there is no entry
    ages: Tensor  # [2, N, T], in microseconds
    node_features: Tensor  # [2, N, T, context]: zero for past peers, whose state is elsewhere
    edge_features: Tensor  # [2, N, T, entries + event]: each kind in columns of its own
    present: Tensor  # [view, 2, N, T], 1 or 0: with the event, and without
    seeds: Tensor  # [N]

    @classmethod
    def of(cls, inputs: Inputs[Tensor], rows: slice = slice(None)) -> "Sequences":
        inputs = Inputs._make(tensor[..., rows] for tensor in inputs)
        peers, ages, present = (
            x.movedim(0, 2) for x in (inputs.peers, inputs.ages, inputs.present)
        )
        event, context = (x.movedim(0, 2)[:, :, None] for x in (inputs.event, inputs.context))
        nodes, entries = inputs.nodes[..., None], inputs.entries.permute(2, 3, 1, 0)
        length = peers.shape[-1]

        edge_features = pad(entries, (0, event.shape[-1], 0, 2))
        edge_features[:, :, EVENT:, entries.shape[-1] :] = event
        views = pad(present, (0, 2), value=1).repeat(2, 1, 1, 1)
        views[1, ..., EVENT] = 0
        return cls(
            nodes=torch.cat([peers, nodes, nodes.flip(0)], -1),
            ages=pad(ages * present.long(), (0, 2)),
            node_features=pad(torch.cat([context, context.flip(0)], 2), (0, 0, length, 0)),
            edge_features=edge_features,
            present=views,
            seeds=inputs.id,
        )


def occurrences(nodes: Tensor, weights: Tensor) -> Tensor:
    """For each place, the total weight of its node in its own sequence and in the other one.

    `nodes` is [2, N, T], `weights` is [..., 2, N, T] and the result is [..., 2, N, T, 2].
    """
    own = (nodes[..., None] == nodes[..., None, :]) * weights[..., None, :]
    other = (nodes[..., None] == nodes.flip(0)[..., None, :]) * weights.flip(-3)[..., None, :]
    return torch.stack([own.sum(-1), other.sum(-1)], -1)


def weighted_mean(tokens: Tensor, weights: Tensor) -> Tensor:
    """Of [..., T, width], by [..., T]."""
    return (tokens * (weights / weights.sum(-1, keepdim=True))[..., None]).sum(-2)


class SequenceEncoder(nn.Module, ABC):
    """Embeds a batch in passes, so that scoring takes bounded memory at any L and width."""

    reads_entries = True

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture

    def forward(self, inputs: Inputs[Tensor]) -> Embeddings:
        length, _, events = inputs.present.shape
        places, sizes = length + 2, self.architecture
        cells = places * (sizes.hidden + sizes.heads * places)
        size = max((_GPU_CELLS if inputs.event.is_cuda else _CPU_CELLS) // cells, 1)
        passes = (slice(start, start + size) for start in range(0, events, size))
        parts = [self.embed(Sequences.of(inputs, rows)) for rows in passes]
        return Embeddings(*torch.cat(parts, 2)[:, None])

    @abstractmethod
    def embed(self, sequences: Sequences) -> Tensor:
        """[view, 2, N, width]"""


class TimeEncoding(nn.Module):
    """cos(ωt + φ) of an age (Xu et al., 2020), with ω from 1 down to 10⁻⁹ radians a second.

    Only φ is learned. The gradient of ω grows with t, and would drown all others under clipping.
    """

    turns: Tensor  # in a microsecond

    def __init__(self, frequencies: int) -> None:
        super().__init__()
        radians = torch.logspace(0, -9, frequencies, dtype=torch.float64)
        self.register_buffer("turns", radians / (2 * math.pi * SECOND))
        self.phase = nn.Parameter(torch.zeros(frequencies))

    def forward(self, ages: Tensor) -> Tensor:
        """From [...] microseconds to [..., frequencies]."""
        # Whole turns go in float64: in float32, the angle of a year is good to two radians.
        fraction = (ages.double()[..., None] * self.turns).frac_().float()
        return (2 * math.pi * fraction + self.phase).cos()
