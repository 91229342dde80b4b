"""Which archived events a candidate learns from, and which are held back for the gate."""

import numpy as np
import structlog
from numpy.typing import NDArray

from schemas.trainer import TrainerSettings
from sdgad_io.archive.snapshot import Snapshot
from train.examples import Sample
from train.metrics import Labels
from train.parts import Parts, Split, divide

log = structlog.get_logger()


class Waiting(Exception):
    """There is too little to go on. The text completes "waiting for"."""


def divide_window(
    data: Snapshot, settings: TrainerSettings, split: Split, maturity: int | None
) -> Parts:
    """The split counts the normal events, not all of them.

    The newest weeks hold little but early chargebacks. Split by all events, they could fill the
    validation and test parts, and leave no normal event to measure against.
    """
    span, wanted = settings.periods().window, settings.min_positives
    start = int(np.searchsorted(data.times, data.times[-1] - span))
    labels = data.labels[start:]
    positives = np.flatnonzero(labels == 1)
    normals = np.flatnonzero(taken_as_normal(labels, maturity is not None))
    if len(positives) < wanted:
        raise Waiting(
            f"{wanted:,} positive labels (--min-positives): the last {settings.window} hold "
            f"{len(positives):,}, among {len(labels):,} events"
        )
    if len(normals) <= len(positives):
        never = maturity is not None and maturity >= span
        raise Waiting(
            f"normal events: the last {settings.window} hold {len(positives):,} positive labels, "
            f"and only {len(normals):,} events that are labelled normal or mature"
            + "; none can mature there, unless --window is longer than --maturity"
            * never
        )

    _, validation, test = divide(len(normals), split)
    first, second = np.append(normals, len(labels))[[validation.start, test.start]].tolist()
    if 2 * (learnable := int(np.sum(positives < second))) < wanted:
        raise Waiting(
            f"older positive labels: of the {len(positives):,} in the last {settings.window}, only "
            f"{learnable:,} come before the gate's part, and half of --min-positives must"
        )
    if maturity is None and np.sum(positives > normals[-1]) >= settings.gate_min_positives:
        log.warning(
            "Lately only fraud gets a label, and no candidate learns from that time. "
            "With --maturity, such as 30d, the other events count as normal."
        )
    ends = start + first, start + second, len(data.labels)
    return Parts(*map(range, (start, *ends), ends))


def taken_as_normal(labels: Labels, maturing: bool) -> NDArray[np.bool_]:
    """Without maturity, the unlabelled count as they do in training, up to the newest label."""
    normal = np.equal(labels, 0)
    if not maturing:
        judged = labels[: labelled_until(labels) or len(labels)]
        normal[: len(judged)] = Sample(np.arange(len(judged)), judged, np.ones(len(judged))).normal
    return normal


def labelled_until(labels: Labels) -> int:
    """The position after the newest event that has a label."""
    known = np.flatnonzero(~np.isnan(labels))
    return int(known[-1]) + 1 if len(known) else 0
