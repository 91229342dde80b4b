"""`alerts --fold`: an account's repeated alerts as one line, by event time."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Literal

import click
import msgspec

from sdgad_cli.output.alert_table import AlertTable, decode_alert
from sdgad_cli.output.text import printable
from sdgad_io.topics.tail import Polled
from sdgad_io.values import parsing
from sdgad_schemas.messages.alerts import Alert

_MAX_GROUPS = 100_000
_LINGER = 1.0  # seconds that an alert waits for its neighbors from other partitions
_MAX_BUFFERED = 100_000


@dataclass
class AlertGroup:
    """An account's first alert, and those that followed within the period."""

    account: str | None  # an alert without a payee stands alone
    first: Alert
    start: int
    ids: list[str]
    last_time: int
    top_score: float
    shown: int = 0  # how many of the ids have been printed

    def as_json(self) -> bytes:
        folded = {
            "count": len(self.ids),
            "ids": self.ids,
            "last_time": parsing.iso_time(self.last_time),
            "top_score": self.top_score,
        }
        return msgspec.json.encode(msgspec.structs.asdict(self.first) | folded)

    def remark(self) -> str:
        until = f"{parsing.moment(self.last_time):%Y-%m-%d %H:%M:%S}"
        remark = f"({len(self.ids):,} alerts until {until}, top score {self.top_score:.4f})"
        return remark if len(self.ids) > 1 else ""


class AlertGrouper:
    def __init__(self, period: int, by: Literal["src", "dst"]) -> None:
        self._period = period
        self._by = by
        # An account's groups start a period apart or more, so each has a period of its own.
        self._groups = OrderedDict[tuple[str, int], AlertGroup]()
        self._grown: dict[int, AlertGroup] = {}  # since they were shown
        self._newest = parsing.EARLIEST

    def add(self, alerts: list[Alert]) -> list[AlertGroup]:
        """The groups that these alerts open, in time order. The others join one."""
        opened = []
        timed = [(parsing.time(alert.time, "s"), alert) for alert in alerts]
        for time, alert in sorted(timed, key=lambda pair: (pair[0], pair[1].id)):
            account, self._newest = getattr(alert, self._by), max(self._newest, time)
            if group := self._near(account, time):
                group.ids.append(alert.id)
                group.last_time = max(group.last_time, time)
                group.top_score = max(group.top_score, alert.score)
                if group.shown:
                    self._grown[id(group)] = group
            else:
                opened.append(AlertGroup(account, alert, time, [alert.id], time, alert.score))
                if account is not None:
                    self._groups[account, time // self._period] = opened[-1]
                if len(self._groups) > _MAX_GROUPS:
                    self._groups.popitem(last=False)
        for group in opened:
            group.shown = len(group.ids)
        return opened

    def additions(self, closed_only: bool) -> Iterator[tuple[AlertGroup, int]]:
        """Groups that grew after they were shown, and by how many alerts."""
        for key, group in list(self._grown.items()):
            if not closed_only or self._newest >= group.start + self._period:
                more, group.shown = len(group.ids) - group.shown, len(group.ids)
                del self._grown[key]
                yield group, more

    def _near(self, account: str, time: int) -> AlertGroup | None:
        """Alerts come out of order, so a group also takes one from shortly before its start."""
        place = time // self._period
        nearby = (self._groups.get((account, n)) for n in (place - 1, place, place + 1))
        return next((g for g in nearby if g and abs(time - g.start) < self._period), None)


def show_folded(polls: Iterator[Polled], grouper: AlertGrouper, as_json: bool) -> None:
    """A live alert is not held for its period: what follows it is noted on standard error."""
    table, buffered, due_at = AlertTable(), list[Alert](), 0.0
    try:
        for records, caught_up in polls:
            if not buffered:
                due_at = monotonic() + _LINGER
            buffered += [decode_alert(value) for _, value in records]
            if (caught_up and monotonic() >= due_at) or len(buffered) >= _MAX_BUFFERED:
                for group in grouper.add(buffered):
                    if as_json:
                        click.echo(group.as_json())
                    else:
                        table.show(group.first, group.remark())
                buffered = []
                _note_additions(grouper, closed_only=True)
    finally:
        _note_additions(grouper, closed_only=False)


def _note_additions(grouper: AlertGrouper, closed_only: bool) -> None:
    for group, more in grouper.additions(closed_only):
        line = (
            f"{more:,} more of {group.account} folded into {group.first.id}, with a top score of "
            f"{group.top_score:.4f}: {' '.join(group.ids[-more:])}"
        )
        click.echo(printable(line), err=True)
