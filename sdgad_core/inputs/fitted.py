"""The constants that training fixes for a model's inputs, read from its weights without torch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.layout import Layout
from sdgad_core.inputs.constants import WEEK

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
    def of(cls, weights: Weights, layout: Layout) -> "Fitted":
        """Compiled loops check no index, so whatever they index is checked here."""
        owners = ["clock"] + ["numeric"] * 2 + ["categorical"] * 4
        names = zip(owners, cls._fields, strict=True)
        fitted = cls._make(weights[f"preparation.{owner}.{name}"] for owner, name in names)
        numbers, categories = len(layout.numeric), len(layout.categorical)
        known = fitted.hashes.shape[-1]
        shapes = [(WEEK,), *[(numbers,)] * 2, *[(categories, known)] * 2]
        shapes += [(categories, known + 1)] * 2
        ranked = known > 0 and ((fitted.ranks >= 0) & (fitted.ranks <= known)).all()
        if [array.shape for array in fitted] != shapes or not ranked:
            raise ValueError("The fitted constants are not those of this layout.")
        return fitted
