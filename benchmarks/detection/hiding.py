"""The ways in which real labels are incomplete, applied to a set that has them all."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from sdgad_core.events.layout import Records
from sdgad_train.evaluation.metrics import Labels

_HIDDEN = 0.6
_STRETCHES = 50
_NORMALS = 4500  # that stay labelled, in the training and validation parts together
_SUSPECTS = 0.02


def partly(events: Records, labels: Labels, random: Generator) -> Labels:
    """As many payers as stretches of time lose their labels, and then most normal events do."""
    share = 1 - (1 - _HIDDEN) ** 0.5
    payers = np.unique(events["src"], return_inverse=True)[1]
    stretches = np.arange(len(events)) * _STRETCHES // len(events)
    labels = labels.copy()
    for groups in payers, stretches:
        order = random.permutation(groups.max() + 1)
        labels[order[groups] < share * len(order)] = np.nan
    labels[random.permutation(np.flatnonzero(labels == 0))[_NORMALS:]] = np.nan
    return labels


def fraud(events: Records, labels: Labels, random: Generator) -> Labels:
    return np.where(labels == 1, labels, np.nan)


def suspects(events: Records, labels: Labels, random: Generator) -> Labels:
    """Analysts also clear what a rule shows them: the largest amounts or, with none, newcomers."""
    if events["numeric"].size:
        oddness = np.nan_to_num(events["numeric"][:, 0])
    else:
        oddness = random.random(len(events))
        oddness[np.unique(events["src"], return_index=True)[1]] += 1
    return np.where((labels == 1) | (oddness > np.quantile(oddness, 1 - _SUSPECTS)), labels, np.nan)


WAYS: dict[str, Callable[[Records, Labels, Generator], Labels]] = {
    way.__name__: way for way in (partly, fraud, suspects)
}
