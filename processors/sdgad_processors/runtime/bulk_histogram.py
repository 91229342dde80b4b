"""A Prometheus histogram that takes arrays. The client's own would run Python for each event."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from prometheus_client import REGISTRY
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class BulkHistogram(Collector):
    def __init__(self, name: str, meaning: str, buckets: Sequence[float]) -> None:
        self._name, self._meaning = name, meaning
        self._bounds = np.array([*buckets, np.inf])
        self._counts, self._sum = np.zeros(len(self._bounds), np.int64), 0.0
        self._lock = threading.Lock()
        REGISTRY.register(self)

    def observe_all(self, values: NDArray[np.float64]) -> None:
        """A negative value, as from two clocks that differ, counts as 0."""
        counts = np.bincount(np.searchsorted(self._bounds, values), minlength=len(self._bounds))
        with self._lock:
            self._counts += counts
            self._sum += float(np.maximum(values, 0).sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        with self._lock:
            counts, total = self._counts.cumsum().tolist(), self._sum
        buckets = list(zip(map(floatToGoString, self._bounds), counts, strict=True))
        yield HistogramMetricFamily(self._name, self._meaning, buckets, total)
