"""How a worker process takes and returns memory."""

import ctypes
import gc
import platform

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_M_ARENA_MAX = -8  # from malloc.h


def tune_allocation() -> None:
    """Call it before any thread starts, and so before the worker's libraries are imported."""
    # A fetch makes thousands of objects and no cycles: the default spends a tenth of CPU on them.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # glibc gives threads heaps of their own, and each would keep its own peak.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
