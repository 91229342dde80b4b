"""An encoder whose products are taken in float16. Inputs and the flow stay as they are."""

import torch
from torch import nn

from sdgad_core.inputs import Inputs
from sdgad_core.model.encoders.protocol import Embeddings, Encoder


class HalfPrecision(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, inputs: Inputs) -> Embeddings:
        # The cache of converted weights would outlive the recording of a CUDA graph.
        with torch.autocast(inputs.event.device.type, torch.float16, cache_enabled=False):
            return Embeddings._make(view.float() for view in self.encoder(inputs))
