"""Transformer blocks over [view, ..., tokens, hidden].

The view axis may have length 1 while both views hold the same tokens. Attention then shares its
projections and products between them.
"""

import torch
from torch import Tensor, nn

from sdgad_core.model.architecture import Architecture

_EXPANSION = 4


class Attention(nn.Module):
    """Multi-head attention in which a key of weight n counts as n copies, and 0 hides it."""

    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(hidden, hidden)
        self.key = nn.Linear(hidden, hidden, bias=False)
        self.value = nn.Linear(hidden, hidden, bias=False)
        self.output = nn.Linear(hidden, hidden, bias=False)

    def forward(self, tokens: Tensor, memory: Tensor, weights: Tensor) -> Tensor:
        """`weights` is [view, ..., keys], with at least one key above 0 in each row."""
        query, key, value = (
            projected.unflatten(-1, (self.heads, -1)).transpose(-2, -3)
            for projected in (self.query(tokens), self.key(memory), self.value(memory))
        )
        logits = torch.add(
            weights.log()[..., None, None, :], query @ key.mT, alpha=key.shape[-1] ** -0.5
        )
        mixed = logits.softmax(-1) @ value
        output: Tensor = self.output(mixed.transpose(-2, -3).flatten(-2))
        return output


class _Block(nn.Module):
    def __init__(self, architecture: Architecture, activation: nn.Module) -> None:
        super().__init__()
        hidden, self.dropout = architecture.hidden, architecture.dropout
        self.attention = Attention(hidden, architecture.heads)
        # A bias at the very end of an encoder would cancel in Eq. 4.
        self.feed_forward = nn.Sequential(
            nn.Linear(hidden, _EXPANSION * hidden),
            activation,
            nn.Linear(_EXPANSION * hidden, hidden, bias=False),
        )
        self.first_norm = nn.LayerNorm(hidden)
        self.second_norm = nn.LayerNorm(hidden, bias=False)

    def add(self, tokens: Tensor, update: Tensor) -> Tensor:
        if not self.training:
            return tokens + update
        # One mask serves both views, or their difference would be mostly noise.
        kept = torch.rand_like(update[0]).ge_(self.dropout).div_(1 - self.dropout)
        return torch.addcmul(tokens, update, kept)


class PostNormBlock(_Block):
    """The original block (Vaswani et al., 2017). For self-attention, `memory` is `tokens`."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture, nn.ReLU(inplace=True))

    def forward(self, tokens: Tensor, memory: Tensor, weights: Tensor) -> Tensor:
        tokens = self.first_norm(self.add(tokens, self.attention(tokens, memory, weights)))
        output: Tensor = self.second_norm(self.add(tokens, self.feed_forward(tokens)))
        return output


class PreNormBlock(_Block):
    """Self-attention that normalises before each step, with GELU, as in a vision transformer."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture, nn.GELU())

    def forward(self, tokens: Tensor, weights: Tensor) -> Tensor:
        normalised = self.first_norm(tokens)
        tokens = self.add(tokens, self.attention(normalised, normalised, weights))
        return self.add(tokens, self.feed_forward(self.second_norm(tokens)))
