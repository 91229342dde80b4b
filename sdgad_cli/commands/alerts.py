"""`sdgad alerts`."""

from contextlib import suppress
from typing import Literal

import click

from sdgad_cli.options import json_option, settings_options
from sdgad_cli.output.alert_table import AlertTable, decode_alert
from sdgad_schemas.durations import microseconds
from sdgad_schemas.settings.kafka import KafkaSettings


@click.command()
@json_option(help="Print each alert as a line of JSON.")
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
    help="The account to fold by. Alerts with no payee are never folded by dst.",
)
@settings_options
def alerts(
    as_json: bool, new: bool, fold: str | None, fold_by: Literal["src", "dst"], kafka: KafkaSettings
) -> None:
    """Follow the alerts topic until interrupted."""
    from sdgad_cli.output.folding import AlertGrouper, show_folded
    from sdgad_io.site.stored_settings import connect
    from sdgad_io.topics.names import Topics
    from sdgad_io.topics.tail import follow

    period = None if fold is None else microseconds("--fold", fold, brief=True)
    cluster = connect(kafka, inputs=False)
    polls = follow(cluster, [Topics(cluster.settings).alerts], from_start=not new)
    table = AlertTable()
    with suppress(KeyboardInterrupt):
        if period:
            show_folded(polls, AlertGrouper(period, fold_by), as_json)
            return
        for records, _ in polls:
            for _, value in records:
                if as_json:
                    click.echo(value)
                else:
                    table.show(decode_alert(value))
