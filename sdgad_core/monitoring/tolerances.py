"""How far input may depart from a model's training before it counts as broken.

Drift is gradual, and calls for a new model. These limits are for a producer that has changed, so
they are far outside what traffic does by itself. docs/reference/monitoring.md has the margins.
"""

from math import exp, log

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats
from sdgad_core.events.layout import DAY

MOST = 0.5  # of the records, that are dead letters or late
MANY = 0.2  # of the records, that are dated ahead
DECADES = 20 * 365 * DAY
MAGNITUDE = log(10)  # in asinh of a number, which is its logarithm away from 0
OFTEN = 0.25  # of the training events: a model does not rely on what they lacked this often


def missing_limit(usual: float) -> float:
    """The share of events that may lack a feature, where `usual` did in training."""
    return _limit(0.25, usual)


def unknown_limit(usual: float) -> float:
    """Likewise for categories outside the vocabulary, of which a season can bring many."""
    return _limit(MOST, usual)


def _limit(least: float, usual: float) -> float:
    return least + (1 - least) * usual / OFTEN


class Recency:
    """A moving average's weights: an event's falls to 1/e once `horizon` more have come."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self._by_age = (1 - self.fading(1)) * np.exp(-np.arange(20 * horizon)[::-1] / horizon)

    def fading(self, events: int) -> float:
        """What so many events leave of the average before them."""
        return exp(-events / self.horizon)

    def weights(self, events: int) -> Floats:
        """Of the last of so many events, oldest first. Those before them weigh nothing."""
        return self._by_age[max(len(self._by_age) - events, 0) :]

    def average(self, before: float, flags: NDArray[np.bool_]) -> float:
        faded = before * self.fading(len(flags))
        if not np.count_nonzero(flags):
            return faded
        weights = self.weights(len(flags))
        return faded + float(flags[-len(weights) :] @ weights)


# The sequencer sees every event of a topic. A scorer sees only its share, and must judge sooner.
OF_A_TOPIC, OF_A_SCORER = Recency(200), Recency(100)
