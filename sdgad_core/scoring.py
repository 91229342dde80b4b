"""Scores batches with a bundle, on the CPU or a GPU."""

import logging
import re
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from sdgad_core.batch import Batch
from sdgad_core.bundle import Bundle
from sdgad_core.drift import Seen
from sdgad_core.encoders.half import HalfPrecision
from sdgad_core.errors import ModelError
from sdgad_core.gpu import Runner
from sdgad_core.layout import Layout
from sdgad_core.reasons import Cause, Explainer, Typical
from sdgad_core.tensors import Selection

log = logging.getLogger(__name__)


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        _announce(name := "cuda" if torch.cuda.is_available() else "cpu")
    if name == "cpu":
        return torch.device(name)
    if not (match := re.fullmatch(r"cuda(?::([0-9]+))?", name)):
        raise ModelError(f"The device must be auto, cpu, cuda or cuda:N; found {name!r}.")
    index = int(match[1] or 0)
    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= found:
        raise ModelError(
            f"The device is set to {name}, but PyTorch finds {found or 'no'} CUDA GPU"
            f"{'s' if found > 1 else ''} here. Use cpu or auto."
        )
    return torch.device("cuda", index)


@cache
def _announce(name: str) -> None:
    log.info("--device auto chose %s", name)


class Scorer:
    """`layout` describes the batches to come, which may hold more than the model uses.

    Scoring changes nothing, so any number of threads may share a scorer.
    """

    def __init__(
        self,
        bundle: Bundle,
        layout: Layout,
        device: str | torch.device = "cpu",
        threads: int = 1,
        half_precision: bool = False,
    ) -> None:
        self.device = resolve_device(str(device))
        self._select = Selection(bundle.manifest.layout, layout)
        model = bundle.build()
        self._explainer = Explainer(
            bundle.manifest.layout.history, Typical.of(model.preparation, layout)
        )
        self.vocabulary = model.preparation.categorical.vocabulary()
        if half_precision:
            model.register_module("encoder", HalfPrecision(model.encoder))
        self._model = model.to(self.device)
        self._runner = None
        if self.device.type == "cuda":
            self._runner = Runner(layout, self._select, self._model.score, self.device)
        self._threads = threads

    def score(self, batch: Batch) -> NDArray[np.float64]:
        """[N] in [0, 1]; higher is more anomalous."""
        if not len(batch):
            return np.empty(0)
        if self._runner:
            return self._runner.score(batch)
        # Torch keeps this number for each calling thread.
        if torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)
        return self._model.score(self._select(batch, self.device)).cpu().numpy()

    def seen(self, batch: Batch, scores: NDArray[np.float64]) -> Seen:
        numeric, categorical = batch.events["numeric"].T, batch.events["categorical"].T
        return Seen(scores, numeric[self._select.numeric], categorical[self._select.categorical])

    def explain(self, batch: Batch) -> list[list[Cause]]:
        """Up to three causes of each event's score. It costs several scorings, so pass alerts."""
        return self._explainer.explain(batch, self.score)
