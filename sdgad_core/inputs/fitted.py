"""What training fixes of a model's inputs, as a bundle holds it. Reading it needs no numba."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.layout import Layout

Weights = Mapping[str, NDArray[Any]]  # by their names in a bundle

WEEK = 168  # hours
TAIL = 16  # halvings


@dataclass(frozen=True)
class InputColumns:
    """The columns that a model reads, in its order. That of a feature is `name:feature`."""

    event: tuple[str, ...]
    context: tuple[str, ...]
    entries: tuple[str, ...]  # none, for an encoder that reads only the summaries


class Fitted(NamedTuple):
    traffic: NDArray[np.float32]  # [hour of the week]: the log ratio of events to those expected
    center: NDArray[np.float64]  # [F], of asinh
    scale: NDArray[np.float64]  # [F]
    hashes: NDArray[np.int64]  # [C, V], ascending
    ranks: NDArray[np.int64]  # [C, V]: each hash's place in the tables below, commonest first
    rarity: NDArray[np.float32]  # [C, V + 1]
    risk: NDArray[np.float32]  # [C, V + 1]: the log ratio of a value's anomalies to those expected
    tails: NDArray[np.float64]  # [F, TAIL], of asinh
    label_delay: NDArray[np.int64]  # [1]: the age by which most frauds have been reported

    @classmethod
    def of(cls, weights: Weights, layout: Layout) -> "Fitted":
        """Compiled loops check no index, so whatever they index is checked here."""
        numbers, categories = len(layout.numeric), len(layout.categorical)
        # Format 1 has neither of the last two, nor any column that is made with them.
        unused = np.zeros((numbers, TAIL)), np.zeros(1, np.int64)
        weights = {**dict(zip(_NAMES[-2:], unused, strict=True)), **weights}
        fitted = cls._make(weights[name] for name in _NAMES)
        known = fitted.hashes.shape[-1]
        shapes = [(WEEK,), *[(numbers,)] * 2, *[(categories, known)] * 2]
        shapes += [(categories, known + 1)] * 2 + [(numbers, TAIL), (1,)]
        ranked = known > 0 and ((fitted.ranks >= 0) & (fitted.ranks <= known)).all()
        if [array.shape for array in fitted] != shapes or not ranked:
            raise ValueError("The fitted constants are not those of this layout.")
        return fitted

    def weights(self) -> Weights:
        return dict(zip(_NAMES, self, strict=True))


_FAMILIES = ["clock"] + ["numeric"] * 2 + ["categorical"] * 4 + ["numeric", "reports"]
_NAMES = [f"preparation.{of}.{name}" for of, name in zip(_FAMILIES, Fitted._fields, strict=True)]
