"""Which archived events a candidate learns from, and which are held back for the gate."""

import numpy as np
import structlog

from sdgad_core.arrays import Mask
from sdgad_io.archive.snapshot import Snapshot
from sdgad_schemas.settings.retraining import TrainerSettings
from sdgad_train.evaluation.metrics import Labels
from sdgad_train.evaluation.split import Split, SplitRanges, divide
from sdgad_train.fitting.examples import Positions, few_normals

_WHILE_FEW = 0.4, 0.2, 0.4

log = structlog.get_logger()


class NotReady(Exception):
    """There is too little to go on. The text completes "waiting for"."""


def divide_window(
    data: Snapshot, settings: TrainerSettings, split: Split, maturity: int | None
) -> SplitRanges:
    """The split counts the normal events, not all of them.

    The newest weeks hold little but early chargebacks. Split by all events, they could fill the
    validation and test parts, and leave no normal event to measure against.
    """
    span, wanted = settings.periods().window, settings.min_positives
    start = int(np.searchsorted(data.times, data.times[-1] - span))
    labels = data.labels[start:]
    chances = np.nan_to_num(labels)  # a payment that may have been declined counts by its own
    positives, normal = round(chances.sum(dtype=float)), labels == 0
    widened = with_unlabelled(labels)
    if maturity is None and few_normals(normal.sum(), np.sum(widened & ~normal)):
        normal = widened
    normals = np.flatnonzero(normal)
    if positives < wanted:
        raise NotReady(
            f"{wanted:,} positive labels (--min-positives): the last {settings.window} hold "
            f"{positives:,}, among {len(labels):,} events"
        )
    if len(normals) <= positives:
        never = maturity is not None and maturity >= span
        raise NotReady(
            f"normal events: the last {settings.window} hold {positives:,} positive labels, "
            f"and only {len(normals):,} events that are labelled normal or mature"
            + "; none can mature there, unless --window is longer than --maturity"
            * never
        )

    first, second = _cuts(normals, split, len(labels))
    # A new field is learnt only if the events that have it are themselves split.
    for since in sorted((at - start for at in data.since.values()), reverse=True):
        if since > first // 2 and (cuts := _cuts_after(since, normals, chances, split, settings)):
            first, second = max((first, second), cuts)
            break
    if 2 * (learnable := round(chances[:second].sum(dtype=float))) < wanted:
        raise NotReady(
            f"older positive labels: of the {positives:,} in the last {settings.window}, only "
            f"{learnable:,} come before the gate's part, and half of --min-positives must"
        )
    if maturity is None and np.sum(labels[normals[-1] :] == 1) >= settings.gate_min_positives:
        log.warning(
            "Lately only fraud gets a label, and no candidate learns from that time. "
            "With --maturity, such as 30d, the other events count as normal."
        )
    ends = start + first, start + second, len(data.labels)
    return SplitRanges(*map(range, (start, *ends), ends))


def _cuts(normals: Positions, split: Split, end: int) -> tuple[int, int]:
    """Where the validation part and the test part begin."""
    _, validation, test = divide(len(normals), split)
    first, second = np.append(normals, end)[[validation.start, test.start]].tolist()
    return first, second


def _cuts_after(
    since: int, normals: Positions, chances: Labels, split: Split, settings: TrainerSettings
) -> tuple[int, int] | None:
    """Among the events from `since`, if that leaves enough positives to learn from and to judge."""
    normals = normals[normals >= since]
    for shares in (split, _WHILE_FEW) if len(normals) else ():
        first, second = _cuts(normals, shares, len(chances))
        if min(chances[since:first].sum(), chances[second:].sum()) >= settings.gate_min_positives:
            return first, second
    return None


def with_unlabelled(labels: Labels) -> Mask:
    """The normal events, and the unlabelled ones up to the newest label."""
    unlabelled = np.isnan(labels)
    unlabelled[labelled_until(labels) or len(labels) :] = False
    return np.asarray(unlabelled | (labels == 0))


def mature_until(data: Snapshot, maturity: int | None) -> int:
    """The position before which events have had the time to get a label."""
    if maturity is None:
        return labelled_until(data.labels)
    return int(np.searchsorted(data.times, data.times[-1] - maturity, "right"))


def labelled_until(labels: Labels) -> int:
    """The position after the newest event that has a label."""
    known = np.flatnonzero(~np.isnan(labels))
    return int(known[-1]) + 1 if len(known) else 0
