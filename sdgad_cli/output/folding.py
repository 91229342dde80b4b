"""Folds an account's repeated alerts into one, by event time."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sdgad_io.values import parsing
from sdgad_schemas.messages.events import Alert

_REMEMBERED = 100_000  # folds


@dataclass
class Fold:
    """An account's first alert, and those that followed within the period."""

    account: str
    first: Alert
    start: int
    ids: list[str]
    last_time: int
    top_score: float
    told: int = 0  # how many of the ids the reader has heard of


class Folder:
    def __init__(self, period: int, by: Literal["src", "dst"]) -> None:
        self._period = period
        self._by = by
        # An account's folds start a period apart or more, so each has a period of its own.
        self._folds = OrderedDict[tuple[str, int], Fold]()
        self._grown: dict[int, Fold] = {}  # since they were shown
        self._newest = parsing.EARLIEST

    def add(self, alerts: list[Alert]) -> list[Fold]:
        """The folds that these alerts open, in time order. The others join a fold."""
        opened = []
        timed = [(parsing.time(alert.time, "s"), alert) for alert in alerts]
        for time, alert in sorted(timed, key=lambda pair: (pair[0], pair[1].id)):
            account, self._newest = getattr(alert, self._by), max(self._newest, time)
            if fold := self._near(account, time):
                fold.ids.append(alert.id)
                fold.last_time = max(fold.last_time, time)
                fold.top_score = max(fold.top_score, alert.score)
                if fold.told:
                    self._grown[id(fold)] = fold
            else:
                opened.append(Fold(account, alert, time, [alert.id], time, alert.score))
                self._folds[account, time // self._period] = opened[-1]
                if len(self._folds) > _REMEMBERED:
                    self._folds.popitem(last=False)
        for fold in opened:
            fold.told = len(fold.ids)
        return opened

    def untold(self, closed_only: bool) -> Iterator[tuple[Fold, int]]:
        """Folds that grew after they were shown, and by how many alerts."""
        for key, fold in list(self._grown.items()):
            if not closed_only or self._newest >= fold.start + self._period:
                more, fold.told = len(fold.ids) - fold.told, len(fold.ids)
                del self._grown[key]
                yield fold, more

    def _near(self, account: str, time: int) -> Fold | None:
        """Alerts come out of order, so a fold also takes one from shortly before its start."""
        place = time // self._period
        nearby = (self._folds.get((account, n)) for n in (place - 1, place, place + 1))
        return next((f for f in nearby if f and abs(time - f.start) < self._period), None)
