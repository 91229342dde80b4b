"""Holds events against what a model was trained on, to tell which of their scores are degraded."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats, Mask
from sdgad_core.bundle.manifest import Manifest
from sdgad_core.compiling import compiled
from sdgad_core.events.layout import DST, Layout, Records
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.monitoring import tolerances
from sdgad_core.monitoring.drift import Reference, absent_nodes
from sdgad_core.monitoring.tolerances import DECADES, MOST

_RATE = 1 - tolerances.OF_A_SCORER.fading(1)
_FURTHEST = 2.0  # limits that one number can count for, so that a few outliers shift nothing


class _Usual(NamedTuple):
    """Features are in the model's order, numeric ones first. R roles may lack their node."""

    columns: NDArray[np.intp]  # [F + C]: in the events' numbers, or in their categories
    missing: Floats  # [F + C + R]: the share in training
    missing_limit: Floats  # [F + C + R]
    shift_limit: Floats  # [F + C]: a distance from `center`, or a share outside `vocabulary`
    center: Floats  # [F], of asinh
    vocabulary: NDArray[np.int64]  # [C, V], ascending
    time: int
    time_limit: int


class Expectations:
    """A level is a moving average of a symptom, as a multiple of its limit: beyond ±1 is broken.

    The first is the time's. Then come those for missing, of each feature and of each of `roles`,
    and then each feature's for shifted.
    """

    def __init__(self, manifest: Manifest, fitted: Fitted, layout: Layout) -> None:
        self.features = manifest.layout.numeric + manifest.layout.categorical
        reference = Reference.from_dict(manifest.reference)
        absent = _usually_absent(manifest, reference)
        # A role that has a feature's name is missing when that is.
        self.roles = tuple(role for role in absent if role not in self.features)
        self._roles = np.array([layout.roles.index(role) - DST for role in self.roles], np.intp)
        self.levels = 1 + 2 * len(self.features) + len(self.roles)
        # Whatever a bundle holds, the levels stay numbers: positions keep them as JSON.
        shares = np.append(reference.usually_missing, [absent[role] for role in self.roles])
        missing = shares.clip(0, 1).tolist()
        unknown = reference.shares.unseen[len(fitted.center) :].clip(0, 1).tolist()
        self.relied_on = {
            name: usual
            for name, usual in zip(self.features + self.roles, missing, strict=True)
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
        absent = absent_nodes(events).take(self._roles, axis=1)
        return _check(times, numeric, events["categorical"].copy(), absent, levels, self._usual)


def _usually_absent(manifest: Manifest, reference: Reference) -> dict[str, float]:
    """By role, where the bundle tells. Format 1 was trained only on events with a payee."""
    if reference.absent is None:
        return {"dst": 0} if manifest.format_version == 1 else {}
    return dict(zip(manifest.layout.roles[DST:], reference.absent.tolist(), strict=True))


@compiled
def _check(
    times: NDArray[np.int64],
    numeric: Floats,
    categorical: NDArray[np.int64],
    absent: Mask,
    levels: Floats,
    usual: _Usual,
) -> NDArray[np.bool_]:
    """What training never saw marks an event by itself. The rest does so while it is rife."""
    columns, usually_missing, missing_limit, shift_limit, center, vocabulary = usual[:6]
    degraded, features = np.zeros(len(times), np.bool_), len(columns)
    lacks = np.zeros(features, np.bool_)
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

            lacks[feature], shifted = missing, 1 + len(usually_missing) + feature
            levels[shifted] += _RATE * ((0 if missing else shift) - levels[shifted])
            if not missing and abs(levels[shifted]) > 1:
                degraded[row] |= shift * np.sign(levels[shifted]) > 0.5

        for field in range(len(usually_missing)):
            missing = lacks[field] if field < features else absent[row, field - features]
            levels[1 + field] += _RATE * (missing / missing_limit[field] - levels[1 + field])
            if missing:
                degraded[row] |= usually_missing[field] == 0 or levels[1 + field] > 1
    # A level that fades for long enough turns subnormal, and slows the loop.
    levels[np.abs(levels) < 1e-9] = 0
    return degraded
