"""A constant sparse matrix. torch would transpose it anew for each backward pass."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Sparse:
    def __init__(
        self,
        places: NDArray[np.int64],
        values: NDArray[np.float32],
        shape: tuple[int, ...],
        device: str,
    ) -> None:
        """`places` is [2, entries]."""
        self._entries = torch.sparse_coo_tensor(
            torch.as_tensor(places), torch.as_tensor(values), shape, check_invariants=True
        ).to(device)
        self.rows = _compressed(self._entries)

    @cached_property
    def columns(self) -> Tensor:
        return _compressed(self._entries.t())

    def __matmul__(self, dense: Tensor) -> Tensor:
        product: Tensor = _Product.apply(self, dense)
        return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: Sparse, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix.rows @ dense

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix.columns @ gradients[0]


def _compressed(entries: Tensor) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return entries.to_sparse_csr()
