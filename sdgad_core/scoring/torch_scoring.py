"""Scoring in torch: any model on a GPU, and on a CPU those that are not compiled."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sdgad_core.events.batch import Batch
from sdgad_core.inputs.preparation import Inputs
from sdgad_core.model.encoders.protocol import Embeddings, Encoder
from sdgad_core.model.sdgad import SDGAD
from sdgad_core.scoring.gpu import Runner


def in_torch(
    model: SDGAD, device: str, threads: int, half_precision: bool
) -> Callable[[Batch], NDArray[np.float64]]:
    if half_precision:
        model.register_module("encoder", HalfPrecision(model.encoder))
    if device != "cpu":
        return Runner(model.preparation, model.to(device).score_inputs, torch.device(device)).score

    def score(batch: Batch) -> NDArray[np.float64]:
        # Torch keeps this number for each calling thread.
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        return model.score(batch).numpy()

    return score


class HalfPrecision(nn.Module):
    """An encoder whose products are taken in float16. Inputs and the flow stay as they are."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, inputs: Inputs[Tensor]) -> Embeddings:
        # The cache of converted weights would outlive the recording of a CUDA graph.
        with torch.autocast(inputs.event.device.type, torch.float16, cache_enabled=False):
            return Embeddings._make(view.float() for view in self.encoder(inputs))
