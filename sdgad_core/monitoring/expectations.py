"""Holds events against what a model was trained on, to tell which of their scores are degraded."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats
from sdgad_core.bundle.manifest import Manifest
from sdgad_core.compiling import compiled
from sdgad_core.events.layout import Layout, Records
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.monitoring import tolerances
from sdgad_core.monitoring.drift import Reference
from sdgad_core.monitoring.tolerances import DECADES, MOST

_RATE = 1 - tolerances.OF_A_SCORER.fading(1)
_FURTHEST = 2.0  # limits that one number can count for, so that a few outliers shift nothing


class _Usual(NamedTuple):
    """Features are in the model's order, numeric ones first."""

    columns: NDArray[np.intp]  # [F + C]: in the events' numbers, or in their categories
    missing: Floats  # [F + C]: the share in training
    missing_limit: Floats  # [F + C]
    shift_limit: Floats  # [F + C]: a distance from `center`, or a share outside `vocabulary`
    center: Floats  # [F], of asinh
    vocabulary: NDArray[np.int64]  # [C, V], ascending
    time: int
    time_limit: int


class Expectations:
    """A level is a moving average of a symptom, as a multiple of its limit: beyond ±1 is broken.

    The first is the time's, then come each feature's for missing, and each one's for shifted.
    """

    def __init__(self, manifest: Manifest, fitted: Fitted, layout: Layout) -> None:
        self.features = manifest.layout.numeric + manifest.layout.categorical
        self.levels = 1 + 2 * len(self.features)
        reference = Reference.from_dict(manifest.reference)
        # Whatever a bundle holds, the levels stay numbers: positions keep them as JSON.
        missing = reference.usually_missing.clip(0, 1).tolist()
        unknown = reference.shares.unseen[len(fitted.center) :].clip(0, 1).tolist()
        self.relied_on = {
            name: usual
            for name, usual in zip(self.features, missing, strict=True)
            if usual < tolerances.OFTEN
        }
        self._usual = _Usual(
            np.concatenate(layout.places_of(manifest.layout)),
            np.array(missing, np.float64),
            np.array(list(map(tolerances.missing_limit, missing)), np.float64),
            np.append(
                np.fmax(fitted.scale, tolerances.MAGNITUDE),
                list(map(tolerances.unknown_limit, unknown)),
            ),
            np.nan_to_num(fitted.center.astype(np.float64)),
            np.array(fitted.hashes, np.int64),
            manifest.tuned_until or 0,
            np.iinfo(np.int64).max if manifest.tuned_until is None else DECADES,
        )

    def check(self, events: Records, levels: Floats) -> NDArray[np.bool_]:
        """[N]: which events' scores are degraded. It moves `levels`, in place, event by event."""
        # As copies, they have one type whatever the batch, so nothing is compiled in mid-stream.
        times, numeric = events["time"].copy(), events["numeric"].copy()
        return _check(times, numeric, events["categorical"].copy(), levels, self._usual)


@compiled
def _check(
    times: NDArray[np.int64],
    numeric: Floats,
    categorical: NDArray[np.int64],
    levels: Floats,
    usual: _Usual,
) -> NDArray[np.bool_]:
    """What training never saw marks an event by itself. The rest does so while it is rife."""
    columns, usually_missing, missing_limit, shift_limit, center, vocabulary = usual[:6]
    degraded, features = np.zeros(len(times), np.bool_), len(columns)
    for row in range(len(times)):
        degraded[row] = abs(times[row] - usual.time) > usual.time_limit
        levels[0] += _RATE * (degraded[row] / MOST - levels[0])
        for feature in range(features):
            if feature < len(center):
                number = numeric[row, columns[feature]]
                missing = np.isnan(number)
                distance = (np.arcsinh(number) - center[feature]) / shift_limit[feature]
                shift = min(max(distance, -_FURTHEST), _FURTHEST)
            else:
                category = categorical[row, columns[feature]]
                known = vocabulary[feature - len(center)]
                missing = category == 0
                nearest = known[min(np.searchsorted(known, category), len(known) - 1)]
                shift = (nearest != category) / shift_limit[feature]

            gone, shifted = 1 + feature, 1 + features + feature
            levels[gone] += _RATE * (missing / missing_limit[feature] - levels[gone])
            levels[shifted] += _RATE * ((0 if missing else shift) - levels[shifted])
            if missing:
                degraded[row] |= usually_missing[feature] == 0 or levels[gone] > 1
            elif abs(levels[shifted]) > 1:
                degraded[row] |= shift * np.sign(levels[shifted]) > 0.5
    # A level that fades for long enough turns subnormal, and slows the loop.
    levels[np.abs(levels) < 1e-9] = 0
    return degraded
