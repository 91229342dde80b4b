"""From a score and a policy's rules to what is done: in files, in the stream and over HTTP."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats, Mask
from sdgad_core.events.columnar import Columnar

NO_RULE = -1


class Action(IntEnum):
    """From the mildest."""

    APPROVE = 0
    CHALLENGE = 1
    REVIEW = 2
    DECLINE = 3


class Rule(NamedTuple):
    name: str
    then: Action
    shadow: bool = False  # it is recorded as matched, and decides nothing
    holdout: float = 0  # the share of its matches that it passes over


@dataclass(frozen=True)
class Decisions(Columnar):
    actions: NDArray[np.uint8]  # [N] of Action
    flagged: Mask  # [N]
    matched: Mask  # [N, R]
    rule: NDArray[np.intp]  # [N]: the one that decided, or NO_RULE
    held_from: NDArray[np.uint8]  # [N]: the gravest Action that a holdout spared it, or APPROVE
    holdout: Floats  # [N]: its chance of that

    @property
    def stopped(self) -> Mask:
        return self.actions.astype(bool)


def is_flagged(scores: Floats, threshold: float | Floats) -> Mask:
    """A score that equals the threshold is."""
    return scores >= threshold


def decide(
    flagged: Mask,
    rules: Sequence[Rule] = (),
    matched: Mask | None = None,
    draws: Floats | None = None,
    otherwise: Action = Action.APPROVE,
) -> Decisions:
    """The first rule that matches decides. Without one, a flagged event is reviewed.

    A rule passes over the events whose draw, in [0, 1), is under its holdout. Unless a later rule
    decides, they are approved, flagged or not: they are there to be labelled.
    """
    count = len(flagged)
    matched = np.zeros((count, 0), bool) if matched is None else matched
    actions = np.frombuffer(bytes([otherwise, Action.REVIEW]), np.uint8).take(flagged)
    first, held_from, chance = np.full(count, NO_RULE), np.zeros(count, np.uint8), np.ones(count)
    for place in np.nonzero(matched.any(axis=0))[0].tolist():
        _, then, shadow, holdout = rules[place]
        if shadow:
            continue
        applies = matched[:, place] & (first == NO_RULE)
        if holdout and draws is not None:
            held = applies & (draws < holdout)
            chance[held & (held_from < then)] = 1
            gravest = held & (held_from <= then)
            held_from[gravest], chance[gravest] = then, chance[gravest].clip(max=holdout)
            actions[held], applies = Action.APPROVE, applies & ~held
        actions[applies], first[applies] = then, place
    return Decisions(actions, flagged, matched, first, held_from, chance)
