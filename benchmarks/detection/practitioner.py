"""What a fraud team has today: LightGBM on each entity's window counts and delayed fraud rates.

It shares no code with the model's inputs, and its windows see every event, not the last L.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from sdgad_core.arrays import Floats, Ints, Mask
from sdgad_core.events.batch import pairs
from sdgad_core.events.layout import DAY, DST, HOUR, NO_NODE, SECOND, SRC, Records, nodes_of
from sdgad_train.evaluation.metrics import Labels
from sdgad_train.evaluation.split import SplitRanges

_EVER = 2**60
_WINDOWS = (HOUR, DAY, 7 * DAY, 30 * DAY, _EVER)
_PARAMETERS = {
    "objective": "binary",
    "metric": "average_precision",
    "learning_rate": 0.05,
    "min_child_weight": 1,
    "lambda_l2": 10,
    "feature_fraction": 0.6,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
_LEAVES = (8, 31)  # for validation to choose between
_MAX_ROUNDS, _PATIENCE = 500, 50


def scores(
    events: Records,
    labels: Labels,
    parts: SplitRanges,
    delay: int | None,
    seed: int,
) -> Floats:
    """Of the events, which are in time order. Each label is fed back `delay` after its event."""
    import lightgbm

    times, numbers = events["time"], events["numeric"].shape[1]
    codes = [np.unique(column, return_inverse=True)[1] for column in events["categorical"].T]
    own = [*codes, *events["numeric"].T, times % DAY / SECOND]
    amounts = np.nan_to_num(np.arcsinh(events["numeric"][:, 0])) if numbers else None
    history = _columns(nodes_of(events), times, amounts, labels == 1, delay)
    table = np.stack([column.astype(np.float32) for part in (own, history) for column in part], 1)

    trials, categorical = [], list(range(len(codes)))
    for leaves in _LEAVES:
        training, validation = (
            lightgbm.Dataset(table[part], labels[part], categorical_feature=categorical)
            for part in parts[:2]
        )
        settings = _PARAMETERS | {"num_leaves": leaves, "seed": seed}
        stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
        trials.append(
            lightgbm.train(settings, training, _MAX_ROUNDS, [validation], callbacks=[stop])
        )
    best = max(trials, key=lambda trees: trees.best_score["valid_0"]["average_precision"])
    return np.asarray(best.predict(table, num_threads=1))


class _Windows:
    """For each event, the earlier ones whose key is the one that it asks for."""

    def __init__(self, keys: Ints, asked: Ints, times: Ints) -> None:
        self._times, self._instants = times, np.unique(times)
        codes = np.unique(np.append(keys, asked), return_inverse=True)[1] * (
            len(self._instants) + 1
        )
        stamps = codes[: len(keys)] + self._instants.searchsorted(times)
        self._order = stamps.argsort(kind="stable")
        self._stamps, self._asked = stamps[self._order], codes[len(keys) :]
        self._missing = np.where(asked == NO_NODE, np.nan, 0)
        self._ends: dict[int, Ints] = {}

    def sum(self, values: Floats | Mask, length: int, ago: int = 0) -> Floats:
        """Over a window of this length, which ends that long before each event."""
        totals = np.append(0, np.cumsum(values[self._order]))
        found: Floats = totals[self._end(ago)] - totals[self._end(ago + length)] + self._missing
        return found

    def since_last(self, wanted: Mask, ago: int = 0) -> Floats:
        places = np.where(wanted[self._order], np.arange(len(wanted)), -1)
        last = np.append(-1, np.maximum.accumulate(places))[self._end(ago)]
        ages = (self._times - self._times[self._order][last]) / SECOND + self._missing
        return np.where(last >= self._end(_EVER), ages, np.nan)

    def _end(self, ago: int) -> Ints:
        if ago not in self._ends:
            instants = self._instants.searchsorted(self._times - ago)
            self._ends[ago] = self._stamps.searchsorted(self._asked + instants)
        return self._ends[ago]


def _columns(
    nodes: Ints, times: Ints, amounts: Floats | None, fraud: Mask, delay: int | None
) -> Iterator[Floats]:
    every, roles = np.ones(len(times), bool), range(nodes.shape[1])
    alone = [_Windows(column, column, times) for column in nodes.T]
    # Where accounts both pay and are paid, each endpoint is also looked up in the other role.
    crossed = [(SRC, DST), (DST, SRC)] if np.isin(nodes[:, SRC], nodes[:, DST]).any() else []
    for windows in (*alone, *(_Windows(nodes[:, a], nodes[:, b], times) for a, b in crossed)):
        yield windows.since_last(every)
        for length in _WINDOWS:
            yield (count := windows.sum(every, length))
            if amounts is not None:
                yield amounts - _ratio(windows.sum(amounts, length), count)
        if delay is not None:
            yield (since_fraud := windows.since_last(fraud, delay))
            yield since_fraud - windows.since_last(~fraud, delay)
            for length in _WINDOWS:
                yield (frauds := windows.sum(fraud, length, delay))
                yield _ratio(frauds, windows.sum(every, length, delay))

    for one, other in combinations(roles, 2):
        both = pairs(nodes[:, one], nodes[:, other])
        both[(nodes[:, [one, other]] == NO_NODE).any(axis=1)] = NO_NODE
        yield _Windows(both, both, times).sum(every, _EVER)
        first_meeting = np.zeros(len(times), bool)
        first_meeting[np.unique(both, return_index=True)[1]] = True
        first_meeting &= both != NO_NODE
        for role in (one, other):
            yield from (alone[role].sum(first_meeting, length) for length in (DAY, 30 * DAY))


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)
