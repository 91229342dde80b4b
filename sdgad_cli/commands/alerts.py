"""`sdgad alerts`."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

import click
import msgspec

from sdgad_cli.options import with_settings
from sdgad_cli.output.alert_table import AlertTable, decode_alert
from sdgad_cli.output.columns import printable
from sdgad_schemas.messages.events import Alert
from sdgad_schemas.settings.durations import microseconds
from sdgad_schemas.settings.kafka import KafkaSettings

if TYPE_CHECKING:
    from sdgad_cli.output.folding import Fold, Folder
    from sdgad_io.topics.tail import Polled

_GATHER = 1.0  # seconds that an alert waits for its neighbors from other partitions
_MOST_GATHERED = 100_000


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print each alert as a line of JSON.")
@click.option("--new", is_flag=True, help="Skip the alerts that the topic already holds.")
@click.option(
    "--fold",
    metavar="PERIOD",
    help="Show one line for an account's alerts within this much event time, such as 1h.",
)
@click.option(
    "--fold-by",
    type=click.Choice(["src", "dst"]),
    default="src",
    show_default=True,
    help="The account to fold by.",
)
@with_settings(kafka=KafkaSettings)
def alerts(
    as_json: bool, new: bool, fold: str | None, fold_by: Literal["src", "dst"], kafka: KafkaSettings
) -> None:
    """Follow the alerts topic until interrupted."""
    from sdgad_cli.output.folding import Folder
    from sdgad_io.site.stored_settings import connect
    from sdgad_io.topics.catalog import Topics
    from sdgad_io.topics.tail import follow

    folder = None if fold is None else Folder(microseconds("--fold", fold, brief=True), fold_by)
    cluster = connect(kafka, inputs=False)
    arrivals = follow(cluster, [Topics.of(cluster.settings).alerts], from_start=not new)
    table = AlertTable()
    with suppress(KeyboardInterrupt):
        if folder:
            _show_folded(arrivals, folder, _as_json if as_json else lambda f: _as_row(table, f))
            return
        for records, _ in arrivals:
            for _, value in records:
                if as_json:
                    click.echo(value)
                else:
                    table.show(decode_alert(value))


def _show_folded(
    arrivals: Iterator["Polled"], folder: "Folder", show: Callable[["Fold"], None]
) -> None:
    """A live alert is not held for its period: what follows it is noted on standard error."""
    gathered, due_at = list[Alert](), 0.0
    try:
        for records, caught_up in arrivals:
            if not gathered:
                due_at = time.monotonic() + _GATHER
            gathered += [decode_alert(value) for _, value in records]
            if (caught_up and time.monotonic() >= due_at) or len(gathered) >= _MOST_GATHERED:
                for fold in folder.add(gathered):
                    show(fold)
                gathered = []
                _note(folder.untold(closed_only=True))
    finally:
        _note(folder.untold(closed_only=False))


def _note(untold: Iterator[tuple["Fold", int]]) -> None:
    for fold, more in untold:
        line = (
            f"{more:,} more of {fold.account} folded into {fold.first.id}, with a top score of "
            f"{fold.top_score:.4f}: {' '.join(fold.ids[-more:])}"
        )
        click.echo(printable(line), err=True)


def _as_json(fold: "Fold") -> None:
    from sdgad_io.values.parsing import iso_time

    folded = {
        "count": len(fold.ids),
        "ids": fold.ids,
        "last_time": iso_time(fold.last_time),
        "top_score": fold.top_score,
    }
    click.echo(msgspec.json.encode(msgspec.structs.asdict(fold.first) | folded))


def _as_row(table: AlertTable, fold: "Fold") -> None:
    from sdgad_io.values.parsing import moment

    until = f"{moment(fold.last_time):%Y-%m-%d %H:%M:%S}"
    remark = f"({len(fold.ids):,} alerts until {until}, top score {fold.top_score:.4f})"
    table.show(fold.first, remark if len(fold.ids) > 1 else "")
