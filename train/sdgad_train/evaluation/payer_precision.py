"""Precision among each day's riskiest payers: the Fraud Detection Handbook's card precision top-k.

Investigators check k payers a day. A payer's score for the day is its highest, and it is
compromised if any of its events that day is fraud. One that they find is blocked, so it is not
ranked again. The measure is the mean over days of the compromised payers found, divided by k.
"""

from collections import defaultdict
from math import nan

import numpy as np

from sdgad_core.arrays import Floats, Hashes, Ints
from sdgad_core.events.layout import DAY
from sdgad_train.evaluation.metrics import Labels

TOP_PAYERS = 100


class PayerDays:
    """Events, grouped by their UTC day and their payer.

    An unlabelled event is ranked like any other, and is no fraud. Without them, a day whose only
    labels are its chargebacks would be perfect in any order. A day with no label does not count.
    """

    def __init__(self, times: Ints, payers: Hashes, labels: Labels, k: int = TOP_PAYERS) -> None:
        days, self._k = times // DAY, k
        self.days = len(np.unique(days[~np.isnan(labels)]))
        self._order = np.lexsort((payers, days))
        days, payers = days[self._order], payers[self._order]
        changes = (days[1:] != days[:-1]) | (payers[1:] != payers[:-1])
        self._starts = np.flatnonzero(np.append(True, changes))
        # These have an item for each group.
        self._days, self._payers = days[self._starts], payers[self._starts]
        self._compromised = np.logical_or.reduceat(labels[self._order] == 1, self._starts)

    def precision(self, scores: Floats) -> float:
        """Payers that tie are taken in the order of their hashes, which no label sways."""
        highest = np.maximum.reduceat(scores[self._order], self._starts)
        found = np.empty(0, np.int64)
        for day in np.unique(self._days[self._compromised]):
            groups = np.arange(*self._days.searchsorted([day, day + 1]))
            groups = groups[~np.isin(self._payers[groups], found)]
            checked = groups[np.argsort(-highest[groups], kind="stable")[: self._k]]
            found = np.append(found, self._payers[checked[self._compromised[checked]]])
        return self._mean(len(found))

    def best_precision(self) -> float:
        """That any scores could have. On a crowded day they put off a payer who will be back."""
        days_of: defaultdict[int, list[int]] = defaultdict(list)
        payers, days = self._payers[self._compromised], self._days[self._compromised]
        for payer, day in zip(payers.tolist(), days.tolist(), strict=True):
            days_of[payer].append(day)
        return self._mean(_most_matched(days_of, self._k))

    def _mean(self, found: int) -> float:
        return found / (self._k * self.days) if self.days else nan


def _most_matched(days_of: dict[int, list[int]], k: int) -> int:
    """How many payers can each have one of their days, at k a day: by augmenting paths."""
    matched: defaultdict[int, set[int]] = defaultdict(set)
    closed: set[int] = set()  # days from which no path leads to a free place

    def match(payer: int) -> bool:
        queue = [day for day in days_of[payer] if day not in closed]
        reached = closed | set(queue)
        moves: dict[int, tuple[int, int]] = {}  # to a day: who would come, and from which day
        for day in queue:
            if len(matched[day]) < k:
                free = day
                while free in moves:
                    mover, former = moves[free]
                    matched[former].remove(mover)
                    matched[free].add(mover)
                    free = former
                matched[free].add(payer)
                return True
            for mover in matched[day]:
                for other in set(days_of[mover]) - reached:
                    moves[other] = mover, day
                    reached.add(other)
                    queue.append(other)
        closed.update(queue)
        return False

    return sum(map(match, days_of))
