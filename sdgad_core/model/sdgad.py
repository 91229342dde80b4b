"""SDGAD: residual encoding, a projection, and the density of normal events."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sdgad_core.events.layout import Layout
from sdgad_core.inputs import Inputs, Preparation
from sdgad_core.inputs.tensors import TensorBatch
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.calibration import Calibration
from sdgad_core.model.encoders import encoder_named
from sdgad_core.model.flow import Flow
from sdgad_core.model.stacked import StackedLinear

# Events in one pass: few enough to stay in a CPU's cache, many enough to fill a GPU.
_CPU_BLOCK, _GPU_BLOCK = 1024, 16_384


class Outputs(NamedTuple):
    residual: Tensor  # [members, 2 * width, N]: ΔE_src ‖ ΔE_dst, of Eq. 4
    projected: Tensor  # [members, 2 * width, N]: E′, of Eq. 5
    log_likelihood: Tensor  # [members, N], per dimension, float64

    def rows(self, rows: slice) -> "Outputs":
        return Outputs._make(tensor[..., rows] for tensor in self)


class SDGAD(nn.Module):
    """Its members share their inputs and no weights. Their mean log-likelihood is the model's."""

    def __init__(self, layout: Layout, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        members, dimensions = architecture.members, 2 * architecture.width
        encoder = encoder_named(architecture.encoder)
        self.preparation = Preparation(layout, detailed=encoder.reads_entries)
        self.encoder = encoder(self.preparation.widths, architecture)
        self.projection = StackedLinear(members, dimensions, dimensions)
        self.flow = Flow(members, dimensions, architecture.couplings)
        self.calibration = Calibration()

    def forward(self, inputs: Inputs, noise: float = 0.0) -> Outputs:
        """In training, `noise` blurs what the flow sees.

        The encoder can squeeze normal events onto a surface, where the density has no limit and
        rounding moves it. Noise sets the finest detail that the flow can gain from.
        """
        with_event, without_event = self.encoder(inputs)
        change = with_event - without_event if self.architecture.residual else with_event
        residual = change.mT.flatten(1, 2)
        projected = self.projection(residual)
        points = projected + noise * torch.randn_like(projected) if noise else projected
        return Outputs(residual, projected, self.flow.log_likelihood(points))

    @torch.inference_mode()
    def log_likelihood(self, batch: TensorBatch) -> Tensor:
        """For a batch of any size but 0, in bounded memory."""
        parts = (self.preparation(batch[rows]) for rows in blocks(len(batch), batch.device))
        return torch.cat([self.forward(inputs).log_likelihood.mean(0) for inputs in parts])

    def score(self, batch: TensorBatch) -> Tensor:
        return self.calibration.forward(self.log_likelihood(batch))


def blocks(events: int, device: torch.device) -> Iterator[slice]:
    size = _GPU_BLOCK if device.type == "cuda" else _CPU_BLOCK
    return (slice(start, start + size) for start in range(0, events, size))
