"""Categorical features: how common and how risky a value is, and whether the endpoint uses it.

A missing value, whose hash is 0, is a value like any other.
"""

import numpy as np

from sdgad_core.compiling import compiled
from sdgad_core.inputs.family import Family, numbered
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.inputs.histories import EventBlock, Flags, Ints, Singles, Spans, int64, since

_VOCABULARY = 512  # values kept for each feature; all others share one more place
_NAMED = 16  # the commonest of them, which also get a column each
_MIN_COUNT = 10
_PRIOR_ANOMALIES = 3.0  # draws a rare value's risk toward the average

EVENT = (
    "rarity",
    "risk",
    *(f"is_rank_{rank}" for rank in range(_NAMED)),
    "share_same",
    "last_was_same",
    "since_same",
)
_AT = numbered(EVENT)


def fit(values: Ints, anomalous: Flags) -> tuple[Ints, Ints, Singles, Singles]:
    """The hashes, ranks, rarity and risk of `Fitted`, from [C, N]."""
    hashes = np.full((len(values), _VOCABULARY), np.iinfo(np.int64).max)
    ranks = np.full(hashes.shape, _VOCABULARY)
    rarity, risk = np.empty((2, len(values), _VOCABULARY + 1), np.float32)
    for f, column in enumerate(values):
        distinct, counts = np.unique(column, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:_VOCABULARY]
        kept = distinct[commonest[counts[commonest] >= _MIN_COUNT]]
        hashes[f, : len(kept)], ranks[f, : len(kept)] = np.sort(kept), np.argsort(kept)

        ranked = _look_up(hashes[f], ranks[f], column.copy())
        counts = np.bincount(ranked, minlength=_VOCABULARY + 1)
        found = np.bincount(ranked[anomalous], minlength=_VOCABULARY + 1)
        expected = counts * anomalous.mean()
        rarity[f] = np.log(len(column) / (counts + 1))
        risk[f] = np.log((found + _PRIOR_ANOMALIES) / (expected + _PRIOR_ANOMALIES))
    return hashes, ranks, rarity, risk


def _summarise(block: EventBlock, fitted: Fitted, out: Singles) -> None:
    values = block.features("categorical", block.events["categorical"])
    out = out.reshape(len(_AT), len(values), *out.shape[1:])
    _fill(out, block.windows, values, block.entries.categorical, fitted)


@compiled
def _fill(out: Singles, windows: Spans, values: Ints, past: Ints, fitted: Fitted) -> None:
    firsts, stops, now, time = windows
    for f in range(len(values)):
        ranks = _look_up(fitted.hashes[f], fitted.ranks[f], values[f])
        for role, n in np.ndindex(stops.shape):
            first, stop, value = int64(firsts[role, n]), int64(stops[role, n]), values[f, n]
            same, last = 0, -1
            for entry in range(first, stop):
                same += past[f, entry] == value
                last = max(last, entry if past[f, entry] == value else -1)
            out[_AT.rarity, f, role, n] = fitted.rarity[f, ranks[n]]
            out[_AT.risk, f, role, n] = fitted.risk[f, ranks[n]]
            if ranks[n] < _NAMED:
                out[_AT.is_rank_0 + ranks[n], f, role, n] = 1
            out[_AT.share_same, f, role, n] = same / max(stop - first, 1)
            out[_AT.last_was_same, f, role, n] = last >= 0 and last == stop - 1
            out[_AT.since_same, f, role, n] = since(now[n], time, last)


@compiled
def _look_up(known: Ints, ranks: Ints, values: Ints) -> Ints:
    """Each value's rank in one feature's vocabulary."""
    found: Ints = np.searchsorted(known[:-1], values)
    for n, place in enumerate(found):
        found[n] = ranks[place] if known[place] == values[n] else len(known)
    return found


def _same(block: EventBlock, fitted: Fitted) -> Flags:
    values = block.features("categorical", block.events["categorical"])
    return block.past(block.entries.categorical) == values[:, None, None]


def _past_risks(block: EventBlock, fitted: Fitted) -> Singles:
    past = block.past(block.entries.categorical)
    risks = np.empty(past.shape, np.float32)
    for f, values in enumerate(past):
        ranks = _look_up(fitted.hashes[f], fitted.ranks[f], values.ravel())
        risks[f] = fitted.risk[f, ranks.reshape(values.shape)] / 3
    return risks


FAMILY = Family(
    _summarise,
    EVENT,
    entries={"same": _same, "risk": _past_risks},
    per_feature="categorical",
    alike=EVENT[: _AT.share_same],
    from_labels=("risk",),
)
