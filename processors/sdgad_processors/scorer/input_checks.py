"""What one scorer partition makes of its latest events. Its position carries the levels."""

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import DST, INCOMING, OUTGOING, SRC
from sdgad_core.monitoring.tolerances import OF_A_SCORER
from sdgad_processors.runtime.positions import InputLevels, RunningMean
from sdgad_processors.scorer.live_models import LoadedModel


class InputChecker:
    def __init__(self, stored: InputLevels | None = None) -> None:
        stored = stored or InputLevels()
        self._version, self._batch, self._events = stored.model, stored.batch, stored.events
        self._merged = stored.merged
        levels = stored.late, stored.time, *stored.missing.values(), *stored.shifted.values()
        # Each has the share that is late, and then the levels of `Expectations`.
        self._averages, self._latest = np.array(levels, np.float64).T.copy()

    def check(self, model: LoadedModel, batch: Batch, number: int) -> NDArray[np.bool_]:
        """Which of the scores are degraded. `number` tells whose events are the site's latest."""
        self._follow(model)
        self._batch, self._events = number, len(batch)
        fading, averages = OF_A_SCORER.fading(len(batch)), self._averages
        faded = averages * fading
        averages[0] = OF_A_SCORER.average(averages[0], batch.late)
        if model.expectations:
            degraded = model.expectations.check(batch.events, averages[1:])
        else:
            degraded = np.zeros(len(batch), bool)
        self._latest = (averages - faded) / (1 - fading)
        return degraded

    def count_merged(self, batch: Batch) -> None:
        """With --bipartite, a payer that has been paid has a payee's hash, and the reverse."""
        counts = batch.contexts["counts"][..., -1]
        self._merged += int(np.count_nonzero(counts[:, SRC, INCOMING] + counts[:, DST, OUTGOING]))

    def levels(self, model: LoadedModel) -> InputLevels:
        self._follow(model)
        features = model.expectations.features if model.expectations else ()
        fields = features + (model.expectations.roles if model.expectations else ())
        late, time, *means = map(RunningMean, self._averages.tolist(), self._latest.tolist())
        return InputLevels(
            model=model.version,
            batch=self._batch,
            events=self._events,
            late=late,
            time=time,
            missing=dict(zip(fields, means[: len(fields)], strict=True)),
            shifted=dict(zip(features, means[len(fields) :], strict=True)),
            relied_on=model.expectations.relied_on if model.expectations else {},
            merged=self._merged,
        )

    def _follow(self, model: LoadedModel) -> None:
        """What was wrong for one model need not be for the next, which may be the cure."""
        size = model.expectations.levels if model.expectations else 1
        if (model.version, 1 + size) != (self._version, len(self._averages)):
            self._version = model.version
            self._averages = np.append(self._averages[0], np.zeros(size))
            self._latest = np.append(self._latest[0], np.zeros(size))
