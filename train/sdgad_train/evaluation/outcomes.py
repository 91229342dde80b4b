"""What became of each event: its label, and whether it was declined."""

from typing import NamedTuple

import numpy as np

from sdgad_io.datasets.source import EventSource, first_chunks
from sdgad_train.evaluation.metrics import Labels, Mask


class Outcomes(NamedTuple):
    """What became of each event."""

    labels: Labels
    declined: Mask  # it was stopped, or may have been, so its lack of a label says nothing
    alerted: Mask | None = None  # by the models that were live


def read_outcomes(source: EventSource, stop: int) -> Outcomes:
    """Of the first `stop` events."""
    found = Outcomes(np.empty(stop, np.float32), np.empty(stop, bool))
    for start, chunk in first_chunks(source, stop):
        rows = slice(start, start + len(chunk.labels))
        found.labels[rows], found.declined[rows] = chunk.labels, chunk.declined == 1
    return found
