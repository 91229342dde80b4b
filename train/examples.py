"""Events with their contexts, sampled so that memory does not grow with the file."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.batch import Batch, join
from sdgad_core.layout import Layout, Records
from sdgad_core.neighborhoods import MemoryGraph
from sdgad_io.progress import Progress
from sdgad_io.source import Chunk, EventSource
from train.metrics import Floats, Labels, Mask, estimated

if TYPE_CHECKING:  # backtests use this module, and run without torch
    from sdgad_core.tensors import TensorBatch

CHUNK = 16_384

_MAX_EXAMPLES = 200_000
_MAX_BYTES = 400_000_000
_ENOUGH_NORMALS = 10_000

Positions = NDArray[np.intp]


class Outcomes(NamedTuple):
    """What became of each event."""

    labels: Labels
    declined: Mask  # it was stopped, or may have been, so its lack of a label says nothing
    alerted: Mask | None = None  # by the models that were live


class Sample(NamedTuple):
    """The events of one part that are kept."""

    positions: Positions  # ascending
    labels: Labels
    declined: Mask  # and without a label
    weights: Floats  # how many of the part's events of its class each stands for

    @property
    def unlabelled(self) -> Mask:
        return np.isnan(self.labels) & ~self.declined

    @property
    def mostly_unlabelled(self) -> bool:
        return bool(self.weights[self.unlabelled].sum() > self.weights[self.labels == 0].sum())

    @property
    def normal(self) -> Mask:
        """As far as counts can tell. Where there are labels of both kinds, `Imputer` tells more."""
        known = np.equal(self.labels, 0)
        few = few_normals(self.weights[known].sum(), self.weights[self.unlabelled].sum())
        return known | self.unlabelled if few else known


class Examples(NamedTuple):
    """The batch has the training sample, then that of validation, and then the corruptions."""

    batch: "TensorBatch"
    training: Sample
    validation: Sample

    @property
    def learnt(self) -> slice:
        return slice(0, len(self.training.positions))

    @property
    def held_out(self) -> slice:
        return slice(self.learnt.stop, self.learnt.stop + len(self.validation.positions))


def few_normals(normals: float, unlabelled: float) -> bool:
    return normals < min(_ENOUGH_NORMALS, unlabelled)


def capacity(layout: Layout) -> int:
    """The most examples of one part, supposing that no two of them share an entry."""
    endpoint = layout.context.itemsize + layout.history * layout.entry.itemsize
    return min(_MAX_EXAMPLES, _MAX_BYTES // (layout.event.itemsize + 2 * endpoint))


def read_outcomes(source: EventSource, stop: int) -> Outcomes:
    """Of the first `stop` events."""
    found = Outcomes(np.empty(stop, np.float32), np.empty(stop, bool))
    for start, chunk in _first(source, stop):
        rows = slice(start, start + len(chunk.labels))
        found.labels[rows], found.declined[rows] = chunk.labels, chunk.declined == 1
    return found


def read_events(source: EventSource, positions: Positions) -> Records:
    chunks = _first(source, int(positions[-1]) + 1)
    return join([chunk.events[_within(positions, start, chunk)] for start, chunk in chunks])


def draw(outcomes: Outcomes, part: range, limit: int, random: np.random.Generator) -> Sample:
    """The classes share the limit equally, as far as they need."""
    rows = slice(part.start, part.stop)
    found, stopped = outcomes.labels[rows], outcomes.declined[rows]
    declined, unlabelled = np.isnan(found) & stopped, np.isnan(found) & ~stopped
    masks = found == 1, found == 0, unlabelled, declined | estimated(found)
    classes = [np.flatnonzero(mask) for mask in masks]
    weights = np.zeros(len(found))
    for served, members in enumerate(sorted(classes, key=len)):
        kept = random.permutation(members)[: limit // (len(classes) - served)]
        weights[kept] = len(members) / max(len(kept), 1)
        limit -= len(kept)
    kept = np.flatnonzero(weights)
    return Sample(part.start + kept, found[kept], declined[kept], weights[kept])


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
