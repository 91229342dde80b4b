"""TCL (Wang et al., 2021): a transformer over each endpoint, and attention between the two."""

import torch
from torch import Tensor, nn

from sdgad_core.inputs.preparation import Widths
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.encoders.sequences import (
    EVENT,
    SELF,
    SequenceEncoder,
    Sequences,
    TimeEncoding,
)
from sdgad_core.model.encoders.transformer import PostNormBlock

# Enough for the longest history that the settings allow. Deeper places would share the last.
_DEPTHS = 256 + 2


class TCL(SequenceEncoder):
    """token = node + edge + time + depth, where depth counts back from the current event.

    In each layer the two streams attend to themselves, then to each other. An endpoint's
    embedding is read from its own token.
    """

    def __init__(self, widths: Widths, architecture: Architecture) -> None:
        super().__init__(architecture)
        hidden, layers = architecture.hidden, range(architecture.layers)
        self.time_encoding = TimeEncoding(architecture.frequencies)
        self.node = nn.Linear(widths.context, hidden, bias=False)
        self.edge = nn.Linear(widths.entries + widths.event, hidden, bias=False)
        self.time = nn.Linear(architecture.frequencies, hidden, bias=False)
        self.depth = nn.Embedding(_DEPTHS, hidden)
        self.within = nn.ModuleList(PostNormBlock(architecture) for _ in layers)
        self.across = nn.ModuleList(PostNormBlock(architecture) for _ in layers)
        self.output = nn.Linear(hidden, architecture.width, bias=False)

    def embed(self, sequences: Sequences) -> Tensor:
        present = sequences.present
        depths = torch.arange(present.shape[-1], device=present.device).flip(0)
        tokens = (
            self.node(sequences.node_features)
            + self.edge(sequences.edge_features)
            + self.time(self.time_encoding(sequences.ages))
            + self.depth(depths.clamp(max=_DEPTHS - 1))
        )[None]
        for within, across in zip(self.within, self.across, strict=True):
            tokens = within(tokens, tokens, present)
            # Nothing reads the other tokens after the last layer.
            queries = tokens[..., SELF:EVENT, :] if across is self.across[-1] else tokens
            tokens = across(queries, tokens.flip(1), present.flip(1))
        embeddings: Tensor = self.output(tokens.squeeze(-2))
        return embeddings
