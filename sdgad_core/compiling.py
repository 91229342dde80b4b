"""Compiles a loop on its first use, with no compiler to install, and keeps the result on disk."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """It runs without the GIL, and divides by zero as NumPy does."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def vectorised(function: Function) -> Function:
    """`compiled`, and free to reorder a sum, which lets it add several terms at a time."""
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc"}}
    return cast(Function, numba.njit(**options)(function))
