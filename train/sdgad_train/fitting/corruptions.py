"""Self-made anomalies: normal events, made to break their accounts' habits.

They are probes, so each gets real contexts and none enters a history.
"""

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.layout import Records
from sdgad_train.synthetic.injection import move

# Another time is the hardest to tell from normal, so it gets most of the examples.
_KINDS = {"time": 0.55, "payee": 0.15, "time and payee": 0.1, "features": 0.2}
_INFLATION = (1.0, 4.0)  # standard deviations of a number's asinh
_UPWARD = 0.8  # fraud is more often too large than too small
_LARGEST = float(np.finfo(np.float32).max)


def corrupt(normal: Records, count: int, random: np.random.Generator) -> Records:
    """Altered copies of `normal` events, within their span of time, and in time order."""
    has_features = normal["numeric"].size or normal["categorical"].size
    shares = np.array(list(_KINDS.values())) * [1, 1, 1, bool(has_features)]
    kinds = random.choice(list(_KINDS), count, p=shares / shares.sum())
    copies = normal[random.integers(len(normal), size=count)]
    copies["id"] = random.integers(-(2**63), 2**63, count)

    moved, times = np.char.startswith(kinds, "time"), np.unique(normal["time"])
    if len(times) > 1:
        tick = int(np.gcd.reduce(np.diff(times)))
        copies["time"][moved] = move(copies["time"][moved], times[0], times[-1], tick, random)

    # A payee brings the features of one of its own events, or the mismatch would give it away.
    redirected = np.char.endswith(kinds, "payee")
    donors = normal[_evenly(normal["dst"], int(redirected.sum()), random)]
    for field in ("dst", "numeric", "categorical"):
        copies[field][redirected] = donors[field]

    altered = kinds == "features"
    copies[altered] = _alter(copies[altered], normal, random)
    return copies[np.argsort(copies["time"], kind="stable")]


def _alter(copies: Records, normal: Records, random: np.random.Generator) -> Records:
    """One feature of each changes, and each of the others with a chance of one in the number."""
    numbers, categories = normal["numeric"].shape[1], normal["categorical"].shape[1]
    features = max(numbers + categories, 1)
    chosen = random.random((len(copies), features)) < 1 / features
    chosen[np.arange(len(copies)), random.integers(features, size=len(copies))] = True
    for place in range(numbers):
        rows, values = chosen[:, place], np.arcsinh(normal["numeric"][:, place])
        known, count = values[~np.isnan(values)], rows.sum()
        shift = random.uniform(*_INFLATION, count) * (known.std() if len(known) else 0)
        shift *= np.where(random.random(count) < _UPWARD, 1, -1)
        shifted = np.sinh(np.arcsinh(copies["numeric"][rows, place]) + shift)
        copies["numeric"][rows, place] = shifted.clip(-_LARGEST, _LARGEST)
    for place in range(categories):
        rows, values = chosen[:, numbers + place], normal["categorical"][:, place]
        copies["categorical"][rows, place] = values[_evenly(values, int(rows.sum()), random)]
    return copies


def _evenly(values: NDArray[np.int64], count: int, random: np.random.Generator) -> NDArray[np.intp]:
    """Rows, drawn so that each distinct value is as likely as any other."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return random.choice(len(values), count, p=1 / counts[places] / len(counts))
