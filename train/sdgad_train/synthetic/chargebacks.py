"""Labels as a fraud team gets them: late, incomplete, and now and then mistaken."""

import math

import numpy as np
import pyarrow as pa

from sdgad_core.arrays import Ints
from sdgad_schemas.errors import UserError
from sdgad_train.synthetic.population import DAY

_REPORTED_SHARE = 0.85  # of the frauds
_WITHDRAWN_SHARE = 0.03  # disputes of honest payments, for each reported fraud
_DELAY = (1 * DAY, 7 * DAY, 120 * DAY)  # the least, the median and the most


def charge_back(payments: pa.Table, seed: int = 0) -> pa.Table:
    """`id,label,labeled_at`, in the order of `labeled_at`, which may be after the last payment.

    `payments` needs `id`, `label`, and `time` in whole seconds. An honest payment that is
    disputed has two rows: a 1, and later the 0 that withdraws it.
    """
    rng = np.random.default_rng([seed, 2])  # apart from the simulation's numbers and delivery's
    fraud, times = payments["label"].to_numpy() == 1, payments["time"].to_numpy()
    if not fraud.any():
        raise UserError("The simulation has no fraud, so there are no chargebacks to write.")

    def some(rows: Ints, count: float) -> Ints:
        return rng.choice(rows, math.ceil(count), replace=False)

    def later(times: Ints) -> Ints:
        least, median, most = _DELAY
        delays = least + (median - least) * rng.lognormal(0, 0.9, len(times))
        return times + np.minimum(delays, most).astype(np.int64)

    reported = some(np.flatnonzero(fraud), _REPORTED_SHARE * fraud.sum())
    disputed = some(np.flatnonzero(~fraud), _WITHDRAWN_SHARE * len(reported))
    disputed_at = later(times[disputed])
    labels = {
        "id": payments["id"].take(np.concatenate([reported, disputed, disputed])),
        "label": np.array([1, 1, 0], np.int8).repeat([len(reported), len(disputed), len(disputed)]),
        "labeled_at": np.concatenate([later(times[reported]), disputed_at, later(disputed_at)]),
    }
    return pa.table(labels).sort_by("labeled_at")
