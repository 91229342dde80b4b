"""A holdout stands for 1/chance of the payments like it, which were declined and stay unknown.

Payments are alike if the same rules matched them: those had the same chance to be let through.
Holdouts are drawn by payer and day, so a burst of them is worth no more than one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sdgad_core.arrays import Floats, Ints, Mask
from sdgad_core.decision import Action
from sdgad_io.archive.snapshot import Snapshot
from sdgad_io.archive.verdicts import Ruled
from sdgad_train.evaluation.metrics import SUREST, estimated
from sdgad_train.evaluation.split import SplitRanges
from sdgad_train.fitting.examples import Positions
from sdgad_train.trainer.window import mature_until

# All four count independent holdouts.
_ENOUGH = 40  # to carry their whole weight
_FEWEST = 5  # to give a chance of fraud where there was none
_CURVES_WORTH = 15  # it is off by about as much as their share of fraud would be
_STRETCH = 200  # fraud changes, so each stretch of this many is read alone


class _Alike(NamedTuple):
    """The payments that the same rules matched, by their positions."""

    held: Positions  # mature, and let through by a holdout
    chances: Floats  # of that
    draws: Ints  # equal for the holdouts of one draw
    unknown: Positions  # declined, and nothing says what they were
    known: Positions  # also to be declined, but labelled or shown to have gone through


def calibrated(data: Snapshot, maturity: int | None) -> Snapshot:
    """With the declined payments' chances of fraud moved toward the share among their holdouts."""
    labels = data.labels.copy()
    for alike in _alike(data, range(len(labels)), mature_until(data, maturity)):
        count = max(int(_independent(alike.draws) / _STRETCH), 1)
        stretches = np.array_split(np.arange(len(alike.held)), count)
        unknown = np.setdiff1d(alike.unknown, data.left_out)
        cuts = unknown.searchsorted([alike.held[rows[0]] for rows in stretches[1:]])
        for rows, at in zip(stretches, np.split(unknown, cuts), strict=True):
            seen, share = _independent(alike.draws[rows]), np.mean(labels[alike.held[rows]] == 1)
            rated, unrated = at[estimated(labels[at])], at[np.isnan(labels[at])]
            if len(rated):
                mean = labels[rated].mean()
                wanted = (seen * share + _CURVES_WORTH * mean) / (seen + _CURVES_WORTH)
                odds = _odds(labels[rated].astype(float)) * _odds(wanted) / _odds(mean)
                labels[rated] = np.minimum(odds / (1 + odds), SUREST)
            if seen >= _FEWEST:
                labels[unrated] = min((seen * share + 0.5) / (seen + 1), SUREST)
    return data._replace(labels=labels)


def training_weights(data: Snapshot, parts: SplitRanges, maturity: int | None) -> Floats:
    """[N]."""
    weights = np.ones(len(data.labels))
    for part in parts.training, parts.validation:
        weights[part.start : part.stop] = weights_in(data, part, maturity)
    return weights


def weights_in(data: Snapshot, part: range, maturity: int | None) -> Floats:
    """How many payments each of the part's stands for, once the labels are imputed.

    Weight only moves, from the declined to their holdouts, so no payment counts twice. Where the
    holdouts are too few to carry it all, the declined keep the rest.
    """
    weights, fraud = np.ones(len(part)), data.labels == 1
    mature = range(part.start, min(part.stop, mature_until(data, maturity)))
    groups = list(_alike(data, mature, mature.stop))
    hidden = sum(np.sum(1 / alike.chances[fraud[alike.held]] - 1) for alike in groups)
    # Truncated at √n, both the bias and the variance fall as the frauds grow in number.
    heaviest = np.sqrt(max(fraud[mature.start : mature.stop].sum() + hidden, 1))
    for held, chances, draws, unknown, known in groups:
        others = _less_known(1 / chances - 1, fraud[held], fraud[known])
        if len(unknown) and others.any():
            others *= min(len(unknown) / others.sum(), 1) * min(_independent(draws) / _ENOUGH, 1)
            # Cutting only the heaviest would shift the share of fraud among them.
            others *= min((heaviest - 1) / others.max(), 1)
            weights[held - part.start] += others
            weights[unknown - part.start] = np.round(1 - others.sum() / len(unknown), 9)
    left_out = data.left_out[slice(*data.left_out.searchsorted([part.start, part.stop]))]
    weights[left_out - part.start] = 0
    return weights


def _alike(data: Snapshot, part: range, mature: int) -> Iterator[_Alike]:
    """Those that have a holdout before `mature`. A younger one has a label only if it is fraud."""
    rows = slice(*data.ruled.positions.searchsorted([part.start, part.stop]))
    at, actions, _, matched, chances, draws = Ruled._make(column[rows] for column in data.ruled)
    labels, stopped = data.labels[at], data.declined[at] == 1
    held = (chances > 0) & (actions == Action.APPROVE) & ~stopped & (at < mature)
    unknown = estimated(labels) | (np.isnan(labels) & stopped)
    for rules in np.unique(matched[held]).tolist():
        spared = held & (matched == rules)
        declined = (actions == Action.DECLINE) & (matched == rules)
        others = at[declined & unknown], at[declined & ~unknown]
        yield _Alike(at[spared], chances[spared], draws[spared], *others)


def _independent(draws: Ints) -> float:
    """Kish's effective size of a sample that was drawn in clusters."""
    sizes = np.unique(draws, return_counts=True)[1]
    return float(sizes.sum() ** 2 / np.sum(sizes**2))


def _less_known(others: Floats, fraud: Mask, known: Mask) -> Floats:
    """A declined payment with a label counts for itself, so no holdout of its class does for it."""
    for label in (False, True):
        if total := others[fraud == label].sum():
            others[fraud == label] *= max(1 - np.sum(known == label) / total, 0)
    return others


def _odds(chances: Floats) -> Floats:
    return chances / (1 - chances)
