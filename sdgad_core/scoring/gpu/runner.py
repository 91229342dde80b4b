"""Scores a batch of any size in blocks of a few fixed sizes, two at a time."""

import logging
import threading
from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdgad_core.errors import ModelError
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import Layout
from sdgad_core.inputs.tensors import Selection, TensorBatch
from sdgad_core.scoring.gpu.lane import Lane
from sdgad_core.scoring.gpu.staging import Staging

SIZES = (256, 1024, 8192)

_IN_FLIGHT = 2  # so that one block is copied while the other is computed

log = logging.getLogger(__name__)


class Runner:
    """Every size is warmed when it is made. Threads that share one take turns."""

    def __init__(
        self,
        layout: Layout,
        select: Selection,
        score: Callable[[TensorBatch], Tensor],
        device: torch.device,
        sizes: tuple[int, ...] = SIZES,
    ) -> None:
        self.sizes = sizes
        self._history = layout.history
        self._new_lane: Callable[[int], Lane] = lambda size: Lane(
            Staging(layout, select, size, device), score, device
        )
        self._lanes: dict[int, list[Lane]] = {}
        self._turn = threading.Lock()
        self._within_memory(self._warm)

    def score(self, batch: Batch) -> NDArray[np.float64]:
        scores = np.empty(len(batch))
        with self._turn:
            self._within_memory(lambda: self._fill(scores, batch))
        return scores

    def _within_memory(self, work: Callable[[], None]) -> None:
        """Scoring changes nothing, so after running out of memory it can simply start again."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError as error:
                if not (half := self.sizes[-1] // 2):
                    raise ModelError("The GPU lacks the memory to score even one event.") from error
            # Out of the handler, whose traceback holds on to the memory.
            for lanes in self._lanes.values():
                for lane in lanes:
                    lane.finish()
            self._lanes.clear()
            self.sizes = (*(size for size in self.sizes if size < half), half)
            log.warning("The GPU is out of memory; the largest block is now %d events.", half)

    def _warm(self) -> None:
        # Only the largest size ever follows itself. It comes first, being likeliest not to fit.
        for size in reversed(self.sizes):
            count = _IN_FLIGHT if size == self.sizes[-1] else 1
            self._lanes[size] = [self._new_lane(size) for _ in range(count)]

    def _fill(self, scores: NDArray[np.float64], batch: Batch) -> None:
        if not self._lanes:
            self._warm()
        largest, pending = self.sizes[-1], deque[tuple[Lane, NDArray[np.float64]]]()

        def collect() -> None:
            lane, share = pending.popleft()
            share[:] = lane.finish()[: len(share)]

        for number, start in enumerate(range(0, len(batch), largest)):
            share = scores[start : start + largest]
            # Taking rows also drops the entries that none of them needs.
            whole = (
                len(share) == len(batch) and len(batch.entries) <= 2 * len(batch) * self._history
            )
            block = batch if whole else batch[start : start + largest]
            lanes = self._lanes[next(size for size in self.sizes if size >= len(share))]
            if len(pending) == _IN_FLIGHT:
                collect()
            (lane := lanes[number % len(lanes)]).start(block)
            pending.append((lane, share))
        while pending:
            collect()
