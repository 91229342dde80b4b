"""Eq. 8: from a log-likelihood to a score in [0, 1]."""

import math

import torch
from torch import Tensor, nn

_MIN_SCALE = 1.0  # nats per dimension; a steeper map would magnify float32's rounding


class Calibration(nn.Module):
    """score = arccot((log p − boundary) / scale) / π, with both constants fixed at training.

    An exponential or a sigmoid rounds to 1 a few dozen scales out, and ties the worst events.
    The arc cotangent's tails are polynomial, so in float64 it stays strictly monotone.
    """

    boundary: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("boundary", torch.tensor(0.0, dtype=torch.float64))
        self.register_buffer("scale", torch.tensor(1.0, dtype=torch.float64))

    def fit(self, normal: Tensor, alpha: float) -> None:
        """The median normal event scores about 0.1, and at most α of them score above 0.5."""
        median = normal.median()
        self.scale = ((median - normal.quantile(alpha)) / 3).clamp(min=_MIN_SCALE)
        self.boundary = median - 3 * self.scale

    def forward(self, log_likelihood: Tensor) -> Tensor:
        return torch.atan2(self.scale, log_likelihood - self.boundary) / math.pi
