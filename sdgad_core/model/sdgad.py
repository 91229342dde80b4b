"""SDGAD: residual encoding, a projection, and the density of normal events."""

from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sdgad_core.events.batch import Batch
from sdgad_core.inputs.preparation import Inputs, Preparation
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.calibration import Calibration
from sdgad_core.model.encoders import encoder_named
from sdgad_core.model.flow import Flow, StackedLinear

# Events in one pass, by device: few enough to stay in a CPU's cache, many enough to fill a GPU.
BLOCKS = {"cpu": 1024, "cuda": 16_384}


class Outputs(NamedTuple):
    residual: Tensor  # [members, 2 * width, N]: ΔE_src ‖ ΔE_dst, of Eq. 4
    projected: Tensor  # [members, 2 * width, N]: E′, of Eq. 5
    log_likelihood: Tensor  # [members, N], per dimension, float64

    def rows(self, rows: slice) -> "Outputs":
        return Outputs._make(tensor[..., rows] for tensor in self)


class SDGAD(nn.Module):
    """Its members share their inputs and no weights. Their mean log-likelihood is the model's.

    The host prepares the inputs, so only the network moves to a device.
    """

    def __init__(self, preparation: Preparation, architecture: Architecture) -> None:
        super().__init__()
        self.preparation, self.architecture = preparation, architecture
        members, dimensions = architecture.members, 2 * architecture.width
        self.encoder = encoder_named(architecture.encoder)(preparation.widths, architecture)
        self.projection = StackedLinear(members, dimensions, dimensions)
        self.flow = Flow(members, dimensions, architecture.couplings)
        self.calibration = Calibration()

    def forward(self, inputs: Inputs[Tensor], noise: float = 0.0) -> Outputs:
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
    def log_likelihood(self, batch: Batch) -> Tensor:
        """For a batch of any size but 0, in bounded memory."""
        device = self.projection.weight.device
        blocks = self.preparation.in_blocks(batch, BLOCKS[device.type])
        return torch.cat([self(to_device(each, device)).log_likelihood.mean(0) for each in blocks])

    def score(self, batch: Batch) -> Tensor:
        return self.calibration.forward(self.log_likelihood(batch))

    @torch.inference_mode()
    def score_inputs(self, inputs: Inputs[Tensor]) -> Tensor:
        """It never touches the host, so a CUDA graph can record it."""
        return self.calibration.forward(self(inputs).log_likelihood.mean(0))


def to_device(inputs: Inputs[NDArray[Any]], device: torch.device) -> Inputs[Tensor]:
    return Inputs._make(torch.from_numpy(array).to(device) for array in inputs)
