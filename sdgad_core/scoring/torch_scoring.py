"""Scoring in torch: any model on a GPU, and on a CPU those that are not compiled."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import Layout
from sdgad_core.inputs.tensors import Selection
from sdgad_core.model.encoders.half import HalfPrecision
from sdgad_core.scoring.gpu import Runner


def in_torch(
    bundle: Bundle, layout: Layout, device: str, threads: int, half_precision: bool
) -> Callable[[Batch], NDArray[np.float64]]:
    select, model = Selection(bundle.manifest.layout, layout), bundle.build()
    on = torch.device(device)
    if half_precision:
        model.register_module("encoder", HalfPrecision(model.encoder))
    if on.type == "cuda":
        return Runner(layout, select, model.to(on).score, on).score

    def score(batch: Batch) -> NDArray[np.float64]:
        # Torch keeps this number for each calling thread.
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        return model.score(select(batch, on)).numpy()

    return score
