"""What to make of an alert that was never charged back: it was false, or its payment was declined.

A model's curve says how many of its alerts are fraud. Where that many are charged back, the
payments were let through. Where fewer are, the missing fraud is among the silent alerts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sdgad_core.manifest import Manifest
from sdgad_io.archive.snapshot import Alerts, Snapshot
from train.metrics import Floats, Mask
from train.thresholds import curve_of
from train.trainer.window import labelled_until

# Both count expected frauds. Users change what they do, so each stretch of alerts is judged alone.
_STRETCH = 200
_FEWEST = 20  # to measure a share on
_NEARLY_ALL = 0.95  # a curve is a little optimistic, since its events chose the checkpoint
_SUREST = 0.99

Manifests = Callable[[str], Manifest | None]


class Estimate(NamedTuple):
    data: Snapshot  # a payment that may have been declined has its chance of fraud as its label
    doubtful: Mask  # [N]: no label has come, and nothing shows that one could have


def estimate(data: Snapshot, maturity: int | None, manifest_of: Manifests) -> Estimate:
    """Where there is no chance to give, the payment is left unlabelled and marked as declined."""
    labels, declined, places = data.labels.copy(), data.declined.copy(), data.alerts.places
    silent, fraud = data.source.matured | np.isnan(labels), labels == 1
    chances = _chances(data.alerts, manifest_of)
    doubtful = (declined == 1) & silent
    labels[places] = np.where(doubtful[places], chances, labels[places])

    unsure = np.isnan(declined[places]) & (places < settled(data, maturity))
    rated = unsure & ~np.isnan(chances)
    at, chance = places[rated], chances[rated]
    share = let_through(chance, data.alerts.scores[rated], fraud[at])
    hidden = silent[at] & (share < 1)
    # Bayes: it was fraud and declined, given that it was not both fraud and let through.
    labels[at[hidden]] = (chance * (1 - share) / (1 - chance * share))[hidden]
    doubtful[at[hidden]] = True

    # With no precision to expect, only alerts that are hardly ever charged back give a sign.
    if len(at := places[unsure & ~rated]):
        mute = at[silent[at]]
        doubtful[mute] = True
        if 2 * fraud[at].mean() <= fraud[at[0] : at[-1] + 1].mean():
            labels[mute], declined[mute] = np.nan, 1
    return Estimate(data._replace(labels=labels, declined=declined), doubtful)


def settled(data: Snapshot, maturity: int | None) -> int:
    """The position before which events have had the time to get a label."""
    if maturity is None:
        return labelled_until(data.labels)
    return int(np.searchsorted(data.times, data.times[-1] - maturity, "right"))


def let_through(chances: Floats, scores: Floats, fraud: Mask) -> Floats:
    """For alerts in time order: the share of those like each that nobody declined.

    Nobody declines lower scores more readily than higher ones. So if the top of a stretch is
    charged back as expected, the silence below it is that of false alarms, however many.
    """
    shares = np.zeros(len(chances))
    for stretch in np.array_split(np.arange(len(chances)), max(chances.sum() // _STRETCH, 1)):
        rows = stretch[np.lexsort((-scores[stretch], -chances[stretch]))]
        expected, found = np.cumsum(chances[rows]), np.cumsum(fraud[rows])
        first = np.searchsorted(expected, min(_FEWEST, expected.max(initial=0)))
        ends = np.maximum(np.arange(len(rows)), first)
        shares[rows] = np.maximum.accumulate(found[ends] / expected[ends])
    return np.where(shares >= _NEARLY_ALL, 1, shares)


def _chances(alerts: Alerts, manifest_of: Manifests) -> Floats:
    """Of fraud, by the model that raised each alert; NaN where its precision is unknown."""
    chances = np.full(len(alerts.places), np.nan)
    versions, raisers = np.unique(alerts.models, return_inverse=True)
    for number, version in enumerate(versions.tolist()):
        if (manifest := manifest_of(version)) and manifest.curve and manifest.metrics["positives"]:
            rows = raisers == number
            found = curve_of(manifest).chances(alerts.scores[rows])
            overall = manifest.metrics.get("precision", np.nan)
            chances[rows] = np.where(np.isnan(alerts.scores[rows]), overall, found)
    return chances.clip(1 - _SUREST, _SUREST)
