"""Scores a batch in blocks that stay in the processor's cache."""

import threading

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from sdgad_core.bundle.manifest import Manifest
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import Layout
from sdgad_core.inputs.fitted import Fitted, Weights
from sdgad_core.inputs.summaries import Summaries
from sdgad_core.scoring.cpu.network import Network

_BLOCK = 496  # events; at a power of two, all of an event's columns would share one cache set
_TURN = threading.Lock()  # the process has one BLAS, and one setting for its threads


class CompiledModel:
    def __init__(self, manifest: Manifest, weights: Weights, stored: Layout, threads: int) -> None:
        self._summaries = Summaries(manifest.layout, stored, Fitted.of(weights, manifest.layout))
        self._network = Network(manifest.architecture, weights)
        self._blas = ThreadpoolController().select(user_api="blas")
        self._threads = threads
        self.score(Batch.blank(stored, 1))  # loads the loops, and tries the weights' shapes

    def score(self, batch: Batch) -> NDArray[np.float64]:
        with _TURN, self._blas.limit(limits=self._threads):
            blocks = self._summaries.in_blocks(batch, _BLOCK)
            return np.concatenate([self._network.score(columns) for columns in blocks])
