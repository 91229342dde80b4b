"""Payments as a real topic would carry them: sent again, delayed, and wrongly dated."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pyarrow as pa

from sdgad_train.synthetic.payments import DAY, MINUTE, Integers

# The least and the most of each, in seconds.
_RETRY_AFTER = (1, 3)
_CAPTURE_AFTER = (MINUTE, 2 * DAY)
_AHEAD_BY = (MINUTE, 59 * MINUTE)
_BEHIND_BY = (2 * 365 * DAY, 5 * 365 * DAY)

_TIP = (0.05, 0.25)


@dataclass(frozen=True, kw_only=True)
class Mess:
    """The first three are shares of the payments."""

    retries: float = 0
    captures: float = 0
    wrong_clocks: float = 0
    max_delay: float = 0  # seconds


class Flaw(StrEnum):
    NONE = "none"
    AHEAD = "ahead"
    BEHIND = "behind"
    RETRY = "retry"  # a copy, stamped a little later
    CAPTURE = "capture"  # a copy, stamped much later and with a larger amount


def mess_up(payments: pa.Table, mess: Mess, seed: int = 0) -> pa.Table:
    """The rows as they would arrive, with two more columns: `flaw`, and `arrival` in seconds.

    `payments` needs `amount`, and `time` in whole seconds. A copy never arrives before its
    original, and a payment with a wrong clock has no copy.
    """
    rng = np.random.default_rng([seed, 1])  # apart from the simulation's own numbers
    shares = mess.wrong_clocks, mess.retries, mess.captures, 0.5
    misdated, retried, captured, ahead = (rng.random(len(payments)) < share for share in shares)
    chosen = {
        Flaw.NONE: ~misdated,
        Flaw.AHEAD: misdated & ahead,
        Flaw.BEHIND: misdated & ~ahead,
        Flaw.RETRY: retried & ~misdated,
        Flaw.CAPTURE: captured & ~misdated,
    }
    codes, rows = np.nonzero(list(chosen.values()))
    flaws = pa.DictionaryArray.from_arrays(codes.astype(np.int8), [flaw.value for flaw in chosen])
    has = {flaw: codes == code for code, flaw in enumerate(chosen)}

    def lapse(flaw: Flaw, bounds: tuple[int, int]) -> Integers:
        return np.where(has[flaw], rng.integers(*bounds, len(rows), endpoint=True), 0)

    sent = payments["time"].to_numpy()[rows]
    sent += lapse(Flaw.RETRY, _RETRY_AFTER) + lapse(Flaw.CAPTURE, _CAPTURE_AFTER)
    stamped = sent + lapse(Flaw.AHEAD, _AHEAD_BY) - lapse(Flaw.BEHIND, _BEHIND_BY)
    # A payment's copies take the same road, and so keep their order.
    arrival = sent + rng.uniform(0, mess.max_delay, len(payments))[rows]
    amounts = payments["amount"].to_numpy()[rows]
    tipped = (amounts * (1 + rng.uniform(*_TIP, len(rows))) + 0.01).round(2)

    columns = dict(zip(payments.column_names, payments.take(rows).columns, strict=True))
    columns |= {"time": stamped, "amount": np.where(has[Flaw.CAPTURE], tipped, amounts)}
    return pa.table(columns | {"flaw": flaws, "arrival": arrival}).take(np.lexsort((rows, arrival)))
