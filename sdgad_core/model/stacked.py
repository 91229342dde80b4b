"""The linear layer of an ensemble."""

import torch
from torch import Tensor, nn


class StackedLinear(nn.Module):
    """One layer for each member, in one call: [members, inputs, N] to [members, outputs, N]."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(members, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, outputs, 1).uniform_(-bound, bound))

    def forward(self, points: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, points)
