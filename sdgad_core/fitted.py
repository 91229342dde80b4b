"""The constants that training fixes for a model's inputs, read from its weights without torch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Weights = Mapping[str, NDArray[Any]]  # by their names in `SDGAD.state_dict`


class Fitted(NamedTuple):
    traffic: NDArray[np.float32]  # [hour of the week]
    center: NDArray[np.float64]  # [F]
    scale: NDArray[np.float64]  # [F]
    hashes: NDArray[np.int64]  # [C, V], ascending
    ranks: NDArray[np.int64]  # [C, V]
    rarity: NDArray[np.float32]  # [C, V + 1]
    risk: NDArray[np.float32]  # [C, V + 1]

    @classmethod
    def of(cls, weights: Weights) -> "Fitted":
        owners = ["clock"] + ["numeric"] * 2 + ["categorical"] * 4
        names = zip(owners, cls._fields, strict=True)
        return cls._make(weights[f"preparation.{owner}.{name}"] for owner, name in names)
