"""What became of each event: its label, and whether it was declined."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_io.datasets.source import EventSource, first_chunks


class Outcomes(NamedTuple):
    """What became of each event: its label, and whether it was stopped."""

    labels: NDArray[np.float32]
    declined: NDArray[np.bool_]  # or may have been, so its lack of a label says nothing
    alerted: NDArray[np.bool_] | None = None  # by the models that were live


def read_outcomes(source: EventSource, stop: int) -> Outcomes:
    """Of the first `stop` events."""
    found = Outcomes(np.empty(stop, np.float32), np.empty(stop, bool))
    for start, chunk in first_chunks(source, stop):
        rows = slice(start, start + len(chunk.labels))
        found.labels[rows], found.declined[rows] = chunk.labels, chunk.declined == 1
    return found
