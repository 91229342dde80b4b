"""What `--device` means on this machine."""

import ctypes
import logging
import re
from functools import cache

from sdgad_core.errors import ModelError

log = logging.getLogger(__name__)


def resolve_device(name: str) -> str:
    """`cpu` or `cuda:N`."""
    if name == "auto":
        _announce(name := "cuda" if _has_driver() and _gpus() else "cpu")
    if name == "cpu":
        return name
    if not (match := re.fullmatch(r"cuda(?::([0-9]+))?", name)):
        raise ModelError(f"The device must be auto, cpu, cuda or cuda:N; found {name!r}.")
    index, found = int(match[1] or 0), _gpus()
    if index >= found:
        raise ModelError(
            f"The device is set to {name}, but PyTorch finds {found or 'no'} CUDA GPU"
            f"{'s' if found > 1 else ''} here. Use cpu or auto."
        )
    return f"cuda:{index}"


def _has_driver() -> bool:
    """Without NVIDIA's there is no need to spend seconds on loading torch."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


@cache
def _announce(name: str) -> None:
    log.info("--device auto chose %s", name)
