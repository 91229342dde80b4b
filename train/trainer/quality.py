"""How the alerts that were really published have fared, now that labels have come."""

from typing import NamedTuple

import numpy as np

from sdgad_io.archive.snapshot import Snapshot
from sdgad_io.values import iso_time
from train.trainer.window import labelled_until


class Quality(NamedTuple):
    since: int
    until: int
    caught: int
    false_alarms: int | None  # unknown while no event is known to be normal
    missed: int

    @property
    def precision(self) -> float:
        return _share(self.caught, self.false_alarms)

    @property
    def recall(self) -> float:
        return _share(self.caught, self.missed)

    def __str__(self) -> str:
        shares = {"precision": self.precision, "recall": self.recall}
        figures = (f"{k} {'unknown' if np.isnan(x) else f'{x:.1%}'}" for k, x in shares.items())
        return (
            f"Live alerts from {iso_time(self.since)} to {iso_time(self.until)}: "
            f"{', '.join(figures)}, with {self.caught + self.missed:,} anomalies."
        )


def live_quality(data: Snapshot, span: int, maturing: bool) -> Quality | None:
    """Over the newest `span` that has matured: after it, fraud has its label sooner than the rest.

    Nothing before the first alert counts, since no model may have been scoring then.
    """
    stop = labelled_until(data.labels)
    if maturing and (unknown := np.isnan(data.labels)).any():
        stop = int(unknown.argmax())
    if not data.alerted[:stop].any():
        return None
    until = int(data.times[stop - 1])
    start = max(int(np.searchsorted(data.times, until - span)), int(data.alerted.argmax()))
    labels, alerted = data.labels[start:stop], data.alerted[start:stop]
    return Quality(
        int(data.times[start]),
        until,
        caught=int(np.sum(alerted & (labels == 1))),
        false_alarms=int(np.sum(alerted & (labels == 0))) if (labels == 0).any() else None,
        missed=int(np.sum(~alerted & (labels == 1))),
    )


def _share(hits: int, others: int | None) -> float:
    return np.nan if others is None or not hits + others else hits / (hits + others)
