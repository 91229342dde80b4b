"""A batch's raw columns, in the order in which `Preparation.summary` names them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import SECOND, Layout
from sdgad_core.inputs import loops
from sdgad_core.inputs.constants import FEW
from sdgad_core.inputs.fitted import Fitted


class Summaries:
    def __init__(self, wanted: Layout, stored: Layout, fitted: Fitted) -> None:
        self._length = wanted.history
        self._numeric, self._categorical = stored.places_of(wanted)
        self._fitted = fitted

    def in_blocks(self, batch: Batch, size: int) -> Iterator[NDArray[float32]]:
        """Each is [the event's columns and then the context's, 2, at most `size`]."""
        fitted, entries = self._fitted, batch.entries
        # What depends on an entry alone is computed once, for all the windows that share it.
        time, peer, outgoing = (entries[name].copy() for name in ("time", "peer", "outgoing"))
        gaps = np.diff(time).astype(float32).clip(0, np.inf) / float32(SECOND)
        log_gaps = np.log(gaps + 1)
        past_values = _features(entries["numeric"], self._numeric)
        past_categories = _features(entries["categorical"], self._categorical)
        standardised = np.full(past_values.shape, np.nan, float32)  # as they come to be needed

        for start in range(0, len(batch), size):
            events, contexts = batch.events[start:][:size], batch.contexts[start:][:size]
            stop, now = contexts["stop"].T.astype(np.uint32, "C"), events["time"].copy()
            first = stop - np.minimum(contexts["size"].T, self._length).astype(np.uint32)
            windows = loops.Spans(first, stop, now, time)

            nodes = np.stack([events["src"], events["dst"]])
            meetings, peers = loops.counterparty(windows, nodes, peer, outgoing)
            numbers, usual = loops.numeric(
                windows,
                np.arcsinh(_features(events["numeric"], self._numeric)),
                _features(contexts["mean"], self._numeric),
                _features(contexts["spread"], self._numeric),
                past_values,
                standardised,
                fitted,
            )
            categories = _features(events["categorical"], self._categorical)
            counts = contexts["counts"].T.reshape(-1, *stop.shape)
            life = now - contexts["first_seen"].T.copy()
            yield np.concatenate(
                [
                    meetings,
                    loops.clock(windows, fitted.traffic),
                    numbers,
                    loops.categorical(windows, categories, past_categories, fitted),
                    np.log(counts + float32(FEW)),
                    loops.activity(windows, self._length, life, gaps, log_gaps, outgoing),
                    peers,
                    usual,
                ]
            )


def _features(field: NDArray[Any], places: NDArray[np.intp]) -> NDArray[Any]:
    """The model's features, first, in one aligned array."""
    return field.T.take(places, axis=0)
