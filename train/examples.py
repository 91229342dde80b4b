"""Events with their contexts, sampled so that memory does not grow with the file."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.batch import Batch, join
from sdgad_core.layout import Layout, Records
from sdgad_core.neighborhoods import MemoryGraph
from sdgad_io.progress import Progress
from sdgad_io.source import Chunk, EventSource
from train.metrics import Floats, Labels

CHUNK = 16_384

_MAX_EXAMPLES = 200_000
_MAX_BYTES = 400_000_000
_ENOUGH_NORMALS = 10_000

Positions = NDArray[np.intp]


class Sample(NamedTuple):
    """The events of one part that are kept."""

    positions: Positions  # ascending
    labels: Labels
    weights: Floats  # how many of the part's events of its class each stands for

    @property
    def anomalous(self) -> NDArray[np.bool_]:
        return np.equal(self.labels, 1)

    @property
    def normal(self) -> NDArray[np.bool_]:
        """Where few events are known to be normal, and more are unlabelled, those count too."""
        known, unknown = np.equal(self.labels, 0), np.isnan(self.labels)
        few = self.weights[known].sum() < min(_ENOUGH_NORMALS, self.weights[unknown].sum())
        return known | unknown if few else known


def capacity(layout: Layout) -> int:
    """The most examples of one part, supposing that no two of them share an entry."""
    endpoint = layout.context.itemsize + layout.history * layout.entry.itemsize
    return min(_MAX_EXAMPLES, _MAX_BYTES // (layout.event.itemsize + 2 * endpoint))


def read_labels(source: EventSource, stop: int) -> Labels:
    """The labels of the first `stop` events."""
    labels = np.empty(stop, np.float32)
    for start, chunk in _first(source, stop):
        labels[start : start + len(chunk.labels)] = chunk.labels
    return labels


def read_events(source: EventSource, positions: Positions) -> Records:
    chunks = _first(source, int(positions[-1]) + 1)
    return join([chunk.events[_within(positions, start, chunk)] for start, chunk in chunks])


def draw(labels: Labels, part: range, limit: int, random: np.random.Generator) -> Sample:
    """Anomalies, normal events and unlabelled ones share the limit equally, as far as they need."""
    found = labels[part.start : part.stop]
    classes = [np.flatnonzero(rows) for rows in (found == 1, found == 0, np.isnan(found))]
    weights = np.zeros(len(found))
    for served, rows in enumerate(sorted(classes, key=len)):
        kept = random.permutation(rows)[: limit // (len(classes) - served)]
        weights[kept] = len(rows) / max(len(kept), 1)
        limit -= len(kept)
    kept = np.flatnonzero(weights)
    return Sample(part.start + kept, found[kept], weights[kept])


def collect(
    source: EventSource, positions: Positions, probes: Records, progress: Progress
) -> Batch:
    """The events at these ascending positions, and then the probes, which must be in time order.

    All earlier events enter their histories, and no probe does.
    """
    stop = int(positions[-1]) + 1
    advance = progress("Building neighborhoods", stop)
    graph = MemoryGraph(source.layout)
    real, probed = [], []
    for start, chunk in _first(source, stop):
        size = len(chunk.events)
        due = np.searchsorted(probes["time"], chunk.events["time"][-1], "right")
        events, probes = join([chunk.events, probes[:due]]), probes[due:]
        order = np.argsort(events["time"], kind="stable")
        batch, places = graph.observe(events[order], order >= size), np.argsort(order)
        real.append(batch[places[_within(positions, start, chunk)]])
        probed.append(batch[places[size:]])
        advance(size)
    del graph  # the histories and a second copy of the examples need not be held together
    return Batch.concatenate(real + probed)


def _within(positions: Positions, start: int, chunk: Chunk) -> Positions:
    low, high = np.searchsorted(positions, [start, start + len(chunk.events)])
    return positions[low:high] - start


def _first(source: EventSource, stop: int) -> Iterator[tuple[int, Chunk]]:
    """The chunks up to a position, each with the position at which it starts."""
    start = 0
    for chunk in source.chunks(CHUNK):
        if start >= stop:
            return
        yield start, Chunk._make(column[: stop - start] for column in chunk)
        start += len(chunk.events)
