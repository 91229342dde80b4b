"""Some of a source's events with their contexts, as the stream would meet them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.batch import Batch
from sdgad_io.datasets.replay import replay
from sdgad_io.datasets.source import EventSource


def batches_at(source: EventSource, positions: NDArray[np.intp]) -> Iterator[Batch]:
    """The events at these ascending positions. All others only enter histories."""
    steps = replay(source, stop=positions[-1] + 1, size=4096)
    return filter(len, (step.at(positions) for step in steps))
