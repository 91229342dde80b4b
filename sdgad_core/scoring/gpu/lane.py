"""One block at a time, on a CUDA stream of its own. On a CPU the same steps just run in turn."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdgad_core.events.batch import Batch
from sdgad_core.inputs.tensors import TensorBatch
from sdgad_core.scoring.gpu.staging import Staging

_WARMING_RUNS = 2  # libraries set themselves up on first use, which a graph cannot record


class Lane:
    def __init__(
        self, staging: Staging, score: Callable[[TensorBatch], Tensor], device: torch.device
    ) -> None:
        self._staging = staging
        self._score = score
        self._graph: torch.cuda.CUDAGraph | None = None
        self._stream = None
        if device.type == "cuda":
            self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
            self._stream.wait_stream(torch.cuda.current_stream(device))
        with self._on_stream():
            for _ in range(_WARMING_RUNS if self._stream else 1):
                self._compute()
            if self._stream:
                self._graph = torch.cuda.CUDAGraph()
                # Other threads may go on scoring with another model meanwhile.
                with torch.cuda.graph(
                    self._graph, stream=self._stream, capture_error_mode="thread_local"
                ):
                    self._compute()
        self._host = torch.empty(
            len(self._scores), dtype=torch.float64, pin_memory=bool(self._stream)
        )

    def start(self, batch: Batch) -> None:
        """Queues the upload, the model and the download, and waits for none of them."""
        with self._on_stream():
            self._staging.upload(batch)
            if self._graph:
                self._graph.replay()
            else:
                self._compute()
            self._host.copy_(self._scores, non_blocking=True)

    def finish(self) -> NDArray[np.float64]:
        """The scores, padding included, until the next `start`."""
        if self._stream:
            self._stream.synchronize()
        return self._host.numpy()

    def _compute(self) -> None:
        self._scores = self._score(self._staging.tensors())

    def _on_stream(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(self._stream) if self._stream else nullcontext()
