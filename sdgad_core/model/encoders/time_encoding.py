"""The cosine encoding of an age (Xu et al., 2020)."""

import math

import torch
from torch import Tensor, nn

from sdgad_core.events.layout import SECOND


class TimeEncoding(nn.Module):
    """cos(ωt + φ), with ω from 1 down to 10⁻⁹ radians a second.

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
