"""Alerts as a table that grows an alert at a time, each with its reasons beneath it."""

import click
import msgspec

from sdgad_cli.output.text import printable
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.alerts import Alert

_ROW = "{:<19}  {:<12}  {:<12}  {:<12}  {:<6}  {}"
_INDENT = " " * 21  # to the second column


def decode_alert(value: bytes) -> Alert:
    try:
        return msgspec.json.decode(value, type=Alert)
    except msgspec.DecodeError as error:
        raise UserError(f"The topic holds a record that is no alert: {error}.") from error


def _decision(alert: Alert) -> list[str]:
    """Without a policy, every alert is a review."""
    if alert.policy is None:
        return []
    rule = f' by "{alert.rule}"' if alert.rule else ""
    return [f"{alert.decision.upper()}{rule}"] + ["(served)"] * alert.served


class AlertTable:
    def __init__(self) -> None:
        self._headed = False

    def show(self, alert: Alert, remark: str = "") -> None:
        if not self._headed:
            click.secho(
                _ROW.format("TIME (UTC)", "ID", "SRC", "DST", "SCORE", "DETAILS"), bold=True
            )
            self._headed = True
        details = [
            f"{name}={found}"
            for fields in (alert.entities, alert.features | alert.passthrough)
            for name, found in fields.items()
            if found is not None
        ]
        tags = ["(late)"] * alert.late + ["(degraded)"] * alert.degraded
        line = _ROW.format(
            alert.time[:19].replace("T", " "),
            alert.id,
            alert.src,
            alert.dst or "-",
            f"{alert.score:.4f}",
            " ".join([*_decision(alert), *details, *tags, remark]),
        )
        click.echo(printable(line).rstrip())
        for reason in alert.reasons:
            click.secho(f"{_INDENT}- {printable(reason.text)}", dim=True)
