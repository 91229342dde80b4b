"""DyGFormer (Yu et al., 2023): one transformer over patches of both endpoints' sequences."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sdgad_core.inputs.preparation import Widths
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.encoders.sequences import (
    SequenceEncoder,
    Sequences,
    TimeEncoding,
    occurrences,
    weighted_mean,
)
from sdgad_core.model.encoders.transformer import PreNormBlock

_CHANNELS = 4


class DyGFormer(SequenceEncoder):
    """A token is a patch of places, in four aligned channels: node, edge, time and co-occurrence.

    A node that occurs a times in one sequence and b times in the other is encoded f(a) + f(b).
    An endpoint's embedding is the mean of its patches.
    """

    def __init__(self, widths: Widths, architecture: Architecture) -> None:
        super().__init__(architecture)
        hidden, frequencies = architecture.hidden, architecture.frequencies
        channel, spare = divmod(hidden, _CHANNELS)
        self.time_encoding = TimeEncoding(frequencies)
        self.co_occurrence = nn.Sequential(
            nn.Linear(1, channel), nn.ReLU(), nn.Linear(channel, channel)
        )
        self.alignments = nn.ModuleList(
            nn.Linear(architecture.patch * columns, aligned)
            for columns, aligned in (
                (widths.context, channel),
                (widths.entries + widths.event, channel + spare),
                (frequencies, channel),
                (channel, channel),
            )
        )
        self.blocks = nn.ModuleList(PreNormBlock(architecture) for _ in range(architecture.layers))
        self.output = nn.Linear(hidden, architecture.width, bias=False)

    def embed(self, sequences: Sequences) -> Tensor:
        counts = occurrences(sequences.nodes, sequences.present)
        channels = (
            sequences.node_features,
            sequences.edge_features,
            self.time_encoding(sequences.ages),
            self.co_occurrence(counts[..., None]).sum(-2),
        )
        present, size = sequences.present[..., None], self.architecture.patch
        aligned = [
            align(patches(channel * present, size))
            for align, channel in zip(self.alignments, channels, strict=True)
        ]
        # From here, the endpoints' axis follows the events': [view, N, 2, patches].
        tokens = torch.cat(aligned, -1).transpose(1, 2).flatten(2, 3)
        filled = patches(present, size).amax(-1).transpose(1, 2)
        for block in self.blocks:
            tokens = block(tokens, filled.flatten(2))
        means = weighted_mean(torch.unflatten(tokens, 2, (2, -1)), filled)
        embeddings: Tensor = self.output(means.transpose(1, 2))
        return embeddings


def patches(places: Tensor, size: int) -> Tensor:
    """From [..., T, columns] to [..., ⌈T / size⌉, size · columns]. Zeros fill the oldest patch."""
    if missing := -places.shape[-2] % size:
        places = pad(places, (0, 0, missing, 0))
    return places.reshape(*places.shape[:-2], -1, size * places.shape[-1])
