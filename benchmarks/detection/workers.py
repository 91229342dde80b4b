"""Performs runs in worker processes, so that one that fails or is killed costs only itself."""

import multiprocessing
import os
import sys
import time
import traceback
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.detection.runs import Result, Run, Store
from sdgad_core.errors import ModelError
from sdgad_schemas.errors import UserError

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def work(
    runs: Sequence[Run], data: Path, store: Store, device: str, jobs: int, seconds: float
) -> Generator[tuple[Run, Result | str], None, None]:
    """Each run as it ends, with its result or why it failed. None starts after `seconds`."""
    deadline, waiting = time.monotonic() + seconds, deque(runs)
    # A pool breaks as a whole when one of its processes dies, so each worker is its own pool.
    idle: list[ProcessPoolExecutor] = []
    busy: dict[Future[Result], tuple[Run, ProcessPoolExecutor]] = {}
    try:
        while True:
            while waiting and len(busy) < jobs and time.monotonic() < deadline:
                run, worker = waiting.popleft(), idle.pop() if idle else _worker()
                busy[worker.submit(_perform, run, data, store, device)] = run, worker
            if not busy:
                return
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                run, worker = busy.pop(future)
                if error := future.exception():
                    worker.shutdown()  # after a CUDA error, its process is of no more use
                    yield run, _describe(error)
                else:
                    idle.append(worker)
                    yield run, future.result()
    finally:
        for worker in idle:
            worker.shutdown()
        if busy:
            for process in multiprocessing.active_children():
                process.terminate()


def _worker() -> ProcessPoolExecutor:
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _perform(run: Run, data: Path, store: Store, device: str) -> Result:
    # Only workers load torch.
    from benchmarks.detection.measuring import perform

    with redirect_stdout(sys.stderr):  # standard output is for the tables
        result = perform(run, data, device)
    store.save(run, result)
    return result


def _describe(error: BaseException) -> str:
    if isinstance(error, UserError | ModelError | ModuleNotFoundError):
        return str(error)
    return "".join(traceback.format_exception(error))
