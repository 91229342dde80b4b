"""Payments as a real topic would carry them: sent again, delayed, and wrongly dated."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pyarrow as pa

from sdgad_core.arrays import Ints
from sdgad_train.synthetic.population import DAY, MINUTE

# The least and the most of each, in seconds.
_RETRY_AFTER = (1, 3)
_CAPTURE_AFTER = (MINUTE, 2 * DAY)
_AHEAD_BY = (MINUTE, 59 * MINUTE)
_BEHIND_BY = (2 * 365 * DAY, 5 * 365 * DAY)

_TIP = (0.05, 0.25)


@dataclass(frozen=True, kw_only=True)
class FaultRates:
    """The first three are shares of the payments."""

    retries: float = 0
    captures: float = 0
    wrong_clocks: float = 0
    max_delay: float = 0  # seconds


class DeliveryFault(StrEnum):
    NONE = "none"
    AHEAD = "ahead"
    BEHIND = "behind"
    RETRY = "retry"  # a copy, stamped a little later
    CAPTURE = "capture"  # a copy, stamped much later and with a larger amount


def deliver(payments: pa.Table, rates: FaultRates, seed: int = 0) -> pa.Table:
    """The rows as they would arrive, with two more columns: `fault`, and `arrival` in seconds.

    `payments` needs `amount`, and `time` in whole seconds. A copy never arrives before its
    original, and a payment with a wrong clock has no copy.
    """
    rng = np.random.default_rng([seed, 1])  # apart from the simulation's own numbers
    shares = rates.wrong_clocks, rates.retries, rates.captures, 0.5
    misdated, retried, captured, ahead = (rng.random(len(payments)) < share for share in shares)
    chosen = {
        DeliveryFault.NONE: ~misdated,
        DeliveryFault.AHEAD: misdated & ahead,
        DeliveryFault.BEHIND: misdated & ~ahead,
        DeliveryFault.RETRY: retried & ~misdated,
        DeliveryFault.CAPTURE: captured & ~misdated,
    }
    codes, rows = np.nonzero(list(chosen.values()))
    faults = pa.DictionaryArray.from_arrays(
        codes.astype(np.int8), [fault.value for fault in chosen]
    )
    has = {fault: codes == code for code, fault in enumerate(chosen)}

    def lapse(fault: DeliveryFault, bounds: tuple[int, int]) -> Ints:
        return np.where(has[fault], rng.integers(*bounds, len(rows), endpoint=True), 0)

    sent = payments["time"].to_numpy()[rows]
    sent += lapse(DeliveryFault.RETRY, _RETRY_AFTER) + lapse(DeliveryFault.CAPTURE, _CAPTURE_AFTER)
    stamped = sent + lapse(DeliveryFault.AHEAD, _AHEAD_BY) - lapse(DeliveryFault.BEHIND, _BEHIND_BY)
    # A payment's copies take the same road, and so keep their order.
    arrival = sent + rng.uniform(0, rates.max_delay, len(payments))[rows]
    amounts = payments["amount"].to_numpy()[rows]
    tipped = (amounts * (1 + rng.uniform(*_TIP, len(rows))) + 0.01).round(2)

    columns = dict(zip(payments.column_names, payments.take(rows).columns, strict=True))
    columns |= {"time": stamped, "amount": np.where(has[DeliveryFault.CAPTURE], tipped, amounts)}
    return pa.table(columns | {"fault": faults, "arrival": arrival}).take(
        np.lexsort((rows, arrival))
    )
