"""Numeric features: each value against everyone's, and against the endpoint's usual."""

import torch
from torch import Tensor, nn

from sdgad_core.inputs.constants import LARGEST, LIMIT, RECENT, RESOLUTION
from sdgad_core.inputs.history import History
from sdgad_core.inputs.shapes import Columns, Summary


class NumericInputs(nn.Module):
    """Works on asinh of each number, as contexts do: it is logarithmic, signed and fine at 0."""

    center: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(features, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(features, dtype=torch.float64))

    def fit(self, values: Tensor) -> None:
        """`values` is [F, N]. A constant or wholly missing feature gets a scale of 1."""
        values = values.T.asinh()
        self.center = values.nanmean(0).nan_to_num()
        deviation = (values - self.center).square().nanmean(0).sqrt()
        self.scale = deviation.where(deviation > 1e-9 * self.center.abs() + 1e-18, 1.0)

    def forward(self, history: History) -> Summary:
        events, past, present = history.events, history.past.numeric, history.present
        center, scale = self.center[:, None, None], self.scale[:, None, None]
        coarse = scale.hypot(center * RESOLUTION)
        value = events.numeric[:, None].asinh()  # [F, 1, N]
        usual, spread = events.mean, events.spread.double()  # [F, 2, N]
        # Adding in quadrature is flat at a spread of 0, where a square root leaves the most noise.
        leeway = spread.hypot(coarse / 4)
        recent = self._standardised(past[:, -RECENT:]).mul_(present[-RECENT:])
        # An absent entry becomes NaN, as a missing value is, and neither can be the highest.
        highest = (past / present * present).nan_to_num_(-torch.inf).amax(1, keepdim=True)
        event = {
            "value": _bounded((value - center) / scale),
            "against_usual": _bounded((value - usual) / leeway / 2),
            "missing": value.isnan(),
        }
        context = {
            "usual": _bounded((usual - center) / coarse),
            "leeway": _bounded((leeway / coarse).log()),
            "no_usual": usual.isnan(),
            "last_value": recent[:, -1],
            "recent_values": recent.sum(1) / history.size.clamp(1, RECENT),
            "highest_value": self._standardised(highest)[:, 0] * present[-1],
        }
        return Summary(event, context)

    def entries(self, history: History) -> Columns:
        return {"value": self._standardised(history.past.numeric)}

    def _standardised(self, values: Tensor) -> Tensor:
        """Of [F, entries, 2, N]."""
        center = self.center[:, None, None, None]
        coarse = self.scale[:, None, None, None].hypot(center * RESOLUTION)
        return _bounded(_asinh(values).sub_(center.float()).div_(coarse.float()))


def _asinh(values: Tensor) -> Tensor:
    """On a CPU, torch's own takes one value at a time."""
    size = values.abs().clamp_(max=LARGEST)
    square = size.square()
    return (square / (square + 1).sqrt_().add_(1)).add_(size).log1p_().copysign_(values)


def _bounded(standardised: Tensor) -> Tensor:
    """A missing value becomes an average one."""
    return standardised.clamp_(-LIMIT, LIMIT).nan_to_num_()
