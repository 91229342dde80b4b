"""Which archived events a candidate learns from, and which are held back for the gate."""

import numpy as np

from schemas.trainer import TrainerSettings
from sdgad_io.archive.snapshot import Snapshot
from train.parts import Parts, Split, divide


class Waiting(Exception):
    """There is too little to go on. The text completes "waiting for"."""


def divide_window(data: Snapshot, settings: TrainerSettings, split: Split, maturing: bool) -> Parts:
    """The split counts the events known to be normal, not all of them.

    The newest weeks hold little but early chargebacks. Split by all events, they could fill the
    validation and test parts, and leave no normal event to measure against.
    """
    start = int(np.searchsorted(data.times, data.times[-1] - settings.periods().window))
    labels = data.labels[start:]
    positives, normals = np.sum(labels == 1), np.sum(labels == 0)
    if positives < settings.min_positives:
        raise Waiting(
            f"{settings.min_positives:,} positive labels (--min-positives): the last "
            f"{settings.window} hold {positives:,}, among {len(labels):,} events"
        )
    if normals > positives:
        counted = start + np.flatnonzero(labels == 0)
    elif maturing:
        raise Waiting(
            f"events to mature: the last {settings.window} hold {positives:,} positive labels, "
            f"and only {normals:,} events that are labelled normal or as old as --maturity"
        )
    else:  # only fraud is labelled, and training takes the rest for normal
        counted = np.arange(start, labelled_until(data) or len(data.labels))
    _, validation, test = divide(len(counted), split)
    first, second = np.append(counted, len(data.labels))[[validation.start, test.start]].tolist()
    return Parts(range(start, first), range(first, second), range(second, len(data.labels)))


def labelled_until(data: Snapshot) -> int:
    """The position after the newest event that has a label."""
    known = np.flatnonzero(~np.isnan(data.labels))
    return int(known[-1]) + 1 if len(known) else 0
