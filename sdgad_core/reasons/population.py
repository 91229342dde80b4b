"""What is usual across all accounts, as far as a bundle records it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats
from sdgad_core.bundle.manifest import Manifest
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.monitoring.drift import Reference
from sdgad_core.reasons.padded_batch import Places
from sdgad_core.reasons.unusual import tail_shares


@dataclass(frozen=True)
class PopulationStats:
    numeric_places: Places  # [F]: the model's features, as columns of the stored layout
    center: Floats  # [F], of asinh
    scale: Floats  # [F], likewise
    missing: Floats  # [F]: the share of events that lack each; NaN if it is not known
    categorical_places: Places  # [C]
    vocabulary: NDArray[np.int64]  # [C, V], ascending
    shares: Floats  # [C, V + 1] of events; the last is that of all other values together
    risks: Floats  # [C, V + 1]: times the average rate of anomalies
    hours: Floats  # [24]: shares of events

    @classmethod
    def of(
        cls, manifest: Manifest, fitted: Fitted, numeric_places: Places, categorical_places: Places
    ) -> "PopulationStats":
        missing = np.full(len(numeric_places), np.nan)
        if manifest.reference:
            missing = Reference.from_dict(manifest.reference).usually_missing[: len(missing)]
        others = fitted.hashes.shape[1]
        ranks = np.pad(fitted.ranks, [(0, 0), (0, 1)], constant_values=others)
        shares, risks = (
            np.exp(np.take_along_axis(logs, ranks, 1).clip(-50, 50), dtype=np.float64)
            for logs in (-fitted.rarity, fitted.risk)
        )
        shares[:, :-1] *= fitted.ranks < others  # the rest of the vocabulary is padding
        hours = np.exp(fitted.traffic.clip(-50, 50), dtype=np.float64).reshape(-1, 24).sum(0)
        numbers = numeric_places, fitted.center, fitted.scale, missing
        return cls(*numbers, categorical_places, fitted.hashes, shares, risks, hours / hours.sum())

    @cached_property
    def category_tails(self) -> Floats:
        """[C, V + 1]: the share of events whose value is as rare. Each of the others is rarest."""
        others = self.shares[:, -1:]
        return np.hstack([tail_shares(self.shares[:, :-1]) + others, others])

    @cached_property
    def hour_tails(self) -> Floats:
        return tail_shares(self.hours)

    @cached_property
    def commonest(self) -> NDArray[np.int64]:
        """[C]"""
        places = self.shares[:, :-1].argmax(1, keepdims=True)
        return np.take_along_axis(self.vocabulary, places, 1)[:, 0]

    def look_up(self, values: NDArray[np.int64]) -> Places:
        """The columns of `shares` for [N, C] categories."""
        found, others = np.empty(values.shape, np.intp), self.vocabulary.shape[1]
        for feature, (known, column) in enumerate(zip(self.vocabulary, values.T, strict=True)):
            nearest = np.searchsorted(known, column).clip(max=others - 1)
            found[:, feature] = np.where(known[nearest] == column, nearest, others)
        return found
