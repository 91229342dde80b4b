"""A normalizing flow of affine couplings (RealNVP), which gives the exact density of Eq. 1.

Points are [members, dimensions, N]: each member of an ensemble has a flow of its own.
"""

import math

import torch
from torch import Tensor, nn

from sdgad_core.model.architecture import MAX_LOG_SCALE


class StackedLinear(nn.Module):
    """One layer for each member, in one call: [members, inputs, N] to [members, outputs, N]."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(members, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, outputs, 1).uniform_(-bound, bound))

    def forward(self, points: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, points)


class Coupling(nn.Module):
    """(a, b) ↦ (b · exp(s(a)) + t(a), a), so the next coupling moves the other half.

    The log scale s is softly held within ±1.9, which bounds the density. A new coupling only
    swaps the halves.
    """

    def __init__(self, members: int, half: int) -> None:
        super().__init__()
        self.hidden = StackedLinear(members, half, 2 * half)
        self.output = StackedLinear(members, 2 * half, 2 * half)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, fixed: Tensor, moved: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The new halves, and the log of each scale."""
        raw, shift = self.output(self.hidden(fixed).relu_()).chunk(2, 1)
        log_scale = MAX_LOG_SCALE * raw.tanh()
        return torch.addcmul(shift, moved, log_scale.exp()), fixed, log_scale


class Flow(nn.Module):
    """log p(x) = log N(f(x); 0, I) + log |det ∂f/∂x|, in an even number of dimensions."""

    def __init__(self, members: int, dimensions: int, couplings: int) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(Coupling(members, dimensions // 2) for _ in range(couplings))

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """f(x), and the log determinant of its Jacobian."""
        first, second = points.chunk(2, 1)
        log_scales = torch.zeros_like(first)
        for coupling in self.couplings:
            first, second, log_scale = coupling(first, second)
            log_scales = log_scales + log_scale
        return torch.cat([first, second], 1), log_scales.sum(1, dtype=torch.float64)

    def log_likelihood(self, points: Tensor) -> Tensor:
        """log p(x) per dimension. It is summed in float64, so that close events do not tie."""
        latent, log_determinant = self.forward(points)
        energy = latent.double().square().sum(1) / 2
        return (log_determinant - energy) / points.shape[1] - math.log(2 * math.pi) / 2
