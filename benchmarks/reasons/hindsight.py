"""Whether a reason cites ordinary behaviour, by what the scorer cannot see.

It counts in the whole file, with its labels and its future, and shares no code with the scorer.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.reasons.planted_causes import claim
from sdgad_schemas.messages.alerts import Reason

Floats = NDArray[np.float64]

ORDINARY = 0.1  # of honest payments, the account's and everyone's, are at least as extreme
_FEWEST = 10  # honest payments that make an account's habit


class Hindsight:
    def __init__(self, payments: pd.DataFrame) -> None:
        self._payments = payments
        self._honest = payments.label.to_numpy() == 0
        self._accounts = {end: pd.factorize(payments[end])[0] for end in ("src", "dst")}
        pair = np.sort(payments[["src", "dst"]].to_numpy(str), axis=1)
        both = payments.assign(new=~pd.DataFrame(pair).duplicated())
        # Each payment as each of its accounts sees it, whether sent or received.
        halves = [both.assign(account=both[end], end=end) for end in ("src", "dst")]
        self._halves = pd.concat(halves).sort_index(kind="stable").reset_index(drop=True)
        self._measure = cache(self._measured)

    def is_ordinary(self, row: int, reason: Reason) -> bool:
        return all(share >= ORDINARY for share in self._shares(row, reason))

    def _shares(self, row: int, reason: Reason) -> Iterator[float]:
        """Of the honest payments of each group that the reason could be about."""
        end = reason.field if reason.kind in ("velocity", "new_peers", "direction") else "src"
        runs = {"velocity": reason.count, "new_peers": reason.out_of, "direction": reason.out_of}
        events = runs.get(reason.kind)
        measure = self._measure(reason.kind, end, events)
        ends = {"number": ["src", "dst"], "profile": []}.get(reason.kind, [end])
        own = (self._honest & (self._accounts[e] == self._accounts[e][row]) for e in ends)
        for group in (self._honest, *own):
            others, value = measure[group], measure[row]
            if len(others) < _FEWEST:
                continue
            below, above = np.mean(others <= value), np.mean(others >= value)
            if reason.kind in ("category", "time_of_day"):
                counts = np.bincount(others.astype(int), minlength=int(value) + 1)
                yield counts[counts <= counts[int(value)]].sum() / len(others)
            elif reason.kind in ("number", "profile"):
                yield 2 * min(below, above)
            else:
                yield below if claim(reason).startswith("burst") else above

    def _measured(self, kind: str, end: str, events: int | None) -> Floats:
        """For every payment, the thing that a reason of this kind speaks of."""
        payments, halves = self._payments, self._halves
        by_account, seen = halves.groupby("account"), halves.end == end
        match kind:
            case "number":
                found = payments.amount
            case "profile":
                found = payments.groupby("dst").amount.transform("median")
            case "category":
                found = pd.Series(pd.factorize(payments.category)[0])
            case "time_of_day":
                found = payments.time % 86_400 // 7200
            case "counterparty":
                found = halves.new[seen]
            case "velocity":
                found = (halves.time - by_account.time.shift(events)).fillna(np.inf)[seen]
            case "new_peers":
                total = by_account.new.cumsum()
                found = (total - total.groupby(halves.account).shift(events, fill_value=0))[seen]
            case "direction":
                total = seen.groupby(halves.account).cumsum()
                earlier = total.groupby(halves.account).shift(events + 1, fill_value=0)
                found = (total - earlier)[seen]
            case _:
                raise ValueError(f"No yardstick for reasons of the kind {kind!r}.")
        return np.asarray(found, np.float64)
