"""What to make of an alert that was never charged back: it was false, or its payment was declined.

A model's curve says how many of its alerts are fraud. Where that many are charged back, the
payments were let through. Where fewer are, the missing fraud is among the silent alerts.
An alert that only a rule raised has no curve, and one that a rule suppressed stopped nothing.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats, Mask
from sdgad_core.bundle.manifest import Manifest
from sdgad_core.decision import NO_RULE, Action
from sdgad_io.archive.snapshot import Snapshot
from sdgad_io.archive.verdicts import Flags
from sdgad_train.evaluation.metrics import SUREST, UNLIKELIEST
from sdgad_train.evaluation.thresholds import curve_of
from sdgad_train.fitting.examples import Positions
from sdgad_train.trainer.holdouts import calibrated
from sdgad_train.trainer.window import mature_until

# Users change what they do, so each stretch of alerts is judged alone.
_STRETCH = 200  # expected frauds
_UNRATED_STRETCH = 50  # alerts
_RULE_STRETCH = 1000  # likewise. A rule's may hold as little fraud as any payments.
_FEWEST = 20  # expected frauds, to measure a share on
_TOLERANCE = 3  # fraud comes in episodes, so a third of what is due may be all there is
# A curve is a little optimistic, since its events chose the checkpoint, and most at its low end.
_NEARLY_ALL, _MOST = 0.95, 0.85

Manifests = Callable[[str], Manifest | None]


class ImputedLabels(NamedTuple):
    data: Snapshot  # a payment that may have been declined has its chance of fraud as its label
    doubtful: Mask  # [N]: no label has come, and nothing shows that one could have


def impute_declined(data: Snapshot, maturity: int | None, manifest_of: Manifests) -> ImputedLabels:
    """Where there is no chance to give, the payment is left unlabelled and marked as declined."""
    labels, declined, positions = data.labels.copy(), data.declined.copy(), data.flags.positions
    silent, fraud = data.source.matured | np.isnan(labels), labels == 1
    chances, depths = _rate(data.flags, manifest_of)
    doubtful = (declined == 1) & silent
    labels[positions] = np.where(doubtful[positions], chances, labels[positions])
    flagged, ruled = data.flagged, data.ruled
    unsure, rule = flagged.copy(), np.full(len(labels), NO_RULE, np.int32)
    unsure[ruled.positions], rule[ruled.positions] = ruled.actions != Action.APPROVE, ruled.rule
    unsure &= np.isnan(declined)
    unsure[mature_until(data, maturity) :] = False

    # What is done about an alert depends on the rule that raised it.
    for rated in _by(rule[positions], unsure[positions] & ~np.isnan(chances)):
        for rows in _stretches(rated, chances[rated].sum() / _STRETCH):
            rows = rows[np.argsort(depths[rows], kind="stable")]
            at, chance = positions[rows], chances[rows]
            share = _let_through(chance, depths[rows], fraud[at])
            hidden = silent[at] & (share < 1)
            # Bayes: it was fraud and declined, given that it was not both fraud and let through.
            labels[at[hidden]] = (chance * (1 - share) / (1 - chance * share))[hidden]
            doubtful[at] = hidden if fraud[at].sum() >= _MOST * chance.sum() else silent[at]

    # With no precision to expect, only alerts that are hardly ever charged back give a sign.
    def seem_stopped(at: Positions) -> bool:
        return bool(2 * fraud[at].mean() <= fraud[at[0] : at[-1] + 1].mean())

    unrated = positions[unsure[positions] & np.isnan(chances)]
    for at in _stretches(unrated, len(unrated) / _UNRATED_STRETCH):
        unlabelled = at[silent[at]]
        doubtful[unlabelled] = True
        if seem_stopped(at):
            labels[unlabelled], declined[unlabelled] = np.nan, 1
        else:
            labels[unlabelled[labels[unlabelled] == 0]] = UNLIKELIEST

    # No model caught these, so none can forget them. A guess would only teach it the rule.
    left_out = np.zeros(len(labels), bool)
    for unflagged in _by(rule, unsure & ~flagged):
        for at in filter(seem_stopped, _stretches(unflagged, len(unflagged) / _RULE_STRETCH)):
            left_out[at] = silent[at]
    labels[left_out], declined[left_out], doubtful[left_out] = np.nan, 1, True
    imputed = data._replace(labels=labels, declined=declined, left_out=np.flatnonzero(left_out))
    return ImputedLabels(calibrated(imputed, maturity), doubtful)


def _let_through(chances: Floats, depths: Floats, fraud: Mask) -> Floats:
    """For alerts from the highest score down: the share of those like each that nobody declined."""
    # Nobody declines lower scores more readily than higher ones. So where the top is charged back
    # as expected, the silence below it is that of false alarms, however many.
    expected, found = np.cumsum(chances), np.cumsum(fraud)
    first = np.searchsorted(expected, min(_FEWEST, expected[-1]))
    ends = np.maximum(np.arange(len(chances)), first)
    shares = np.maximum.accumulate(found[ends] / expected[ends])
    # Unless the top's labels are those of reviews. Then the fraud that is due below it is missing.
    due = np.minimum(expected[-1] - expected, found * (1 - depths) / np.maximum(depths, 1e-3))
    if len(telling := np.flatnonzero(due >= _FEWEST)):
        nearest = telling[np.searchsorted(telling, np.arange(len(due))).clip(max=len(telling) - 1)]
        shares = np.minimum(shares, _TOLERANCE * (found[-1] - found[nearest]) / due[nearest])
    return np.where(shares >= _NEARLY_ALL, 1, shares)


def _by(groups: NDArray[np.int32], among: Mask) -> Iterator[Positions]:
    rows = np.flatnonzero(among)
    return (rows[groups[rows] == group] for group in np.unique(groups[rows]))


def _stretches(rows: Positions, count: float) -> list[Positions]:
    return np.array_split(rows, max(int(count), 1)) if len(rows) else []


def _rate(flags: Flags, manifest_of: Manifests) -> tuple[Floats, Floats]:
    """Each one's chance of fraud and its depth, by its model's curve; NaN if that has no labels.

    The depth is the share that scores higher, of the fraud that the model flags.
    """
    chances, depths = np.full((2, len(flags.positions)), np.nan)
    versions, raised_by = np.unique(flags.models, return_inverse=True)
    for number, version in enumerate(versions.tolist()):
        if (manifest := manifest_of(version)) and manifest.curve and manifest.metrics["positives"]:
            rows, curve = (raised_by == number) & ~np.isnan(flags.scores), curve_of(manifest)
            scores = flags.scores[rows]
            chances[rows] = curve.chances(scores).clip(1 - SUREST, SUREST)
            above = curve.caught_above(np.append(scores, manifest.threshold))
            depths[rows] = np.minimum(above[:-1] / max(above[-1], 1), 1)
    return chances, depths
