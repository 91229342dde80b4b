"""`sdgad dead-letters`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sdgad_cli.options import PATH, json_option, settings_options
from sdgad_cli.output.text import aligned, printable, say
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.mapping import MappingSettings

if TYPE_CHECKING:
    from sdgad_io.dead_letters.letters import DeadLetter

_ROW = "{:<10}  {:<19}  {:<32}  {}"
_SHOWN = 200  # characters of a value

_reason_option = click.option(
    "--reason",
    "reasons",
    metavar="A,B",
    multiple=True,
    callback=lambda _, __, given: {word.strip() for words in given for word in words.split(",")},
    help="Only letters with these reasons, such as bad_time.",
)


class _CountsByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = ["count", *args]
        return super().parse_args(ctx, args)


@click.group("dead-letters", cls=_CountsByDefault)
def dead_letters() -> None:
    """Count, list and resubmit the records that could not be read.

    Without a command, it counts.
    """


@dead_letters.command()
@_reason_option
@json_option(help="Print one JSON object.")
@settings_options
def count(reasons: set[str], as_json: bool, kafka: KafkaSettings) -> None:
    """Count the letters by reason."""
    from sdgad_io.dead_letters.letters import count_by_reason, read_letters
    from sdgad_io.site.stored_settings import connect

    counts = count_by_reason(read_letters(connect(kafka, inputs=False), reasons))
    if as_json:
        click.echo(json.dumps(counts))
    elif counts:
        rows = [(r, f"{n['waiting']:,}", f"{n['resubmitted']:,}") for r, n in counts.items()]
        say(aligned([("REASON", "WAITING", "RESUBMITTED"), *rows], "<>>"))
    else:
        click.echo("No dead letters.", err=True)


@dead_letters.command("list")
@_reason_option
@click.option("--all", "everything", is_flag=True, help="Also those that were resubmitted.")
@json_option(help="Print each letter whole, as a line of JSON.")
@settings_options
def list_(reasons: set[str], everything: bool, as_json: bool, kafka: KafkaSettings) -> None:
    """Show the letters that are waiting, oldest first."""
    from sdgad_io.dead_letters.json_lines import to_line
    from sdgad_io.dead_letters.letters import read_letters
    from sdgad_io.site.stored_settings import connect

    shown = False
    for letter in read_letters(connect(kafka, inputs=False), reasons):
        if letter.resubmitted and not everything:
            continue
        if not (shown or as_json):
            click.secho(_ROW.format("LETTER", "TIME (UTC)", "ORIGIN", "ERROR"), bold=True)
        click.echo(to_line(letter) if as_json else _as_rows(letter))
        shown = True
    if not shown:
        click.echo("No such dead letters.", err=True)


@dead_letters.command()
@_reason_option
@click.option(
    "--mended",
    type=PATH,
    metavar="FILE",
    help="Lines from `list --json`: only those letters, with the values that the file has.",
)
@settings_options
def resubmit(
    reasons: set[str], mended: Path | None, kafka: KafkaSettings, mapping: MappingSettings
) -> None:
    """Send waiting letters to PREFIX.interactions, .labels or .reports. Safe to repeat."""
    from sdgad_io.dead_letters.json_lines import read_mended
    from sdgad_io.dead_letters.resubmitting import Resubmitter
    from sdgad_io.site.stored_settings import connect

    if reasons and mended:
        raise UserError("Give --reason or --mended, not both: the file chooses its own letters.")
    values = read_mended(mended) if mended else None
    outcome = Resubmitter(connect(kafka), mapping.id).run(reasons, values)
    for topic, sent in sorted(outcome.sent.items()):
        click.echo(f"Resubmitted {sent:,} to {topic}.")
    if not outcome.sent:
        click.echo("Resubmitted nothing.")
    if outcome.sent_before:
        click.echo(f"Passed over {outcome.sent_before:,} that had been resubmitted before.")
    if outcome.refused:
        causes = (f"Cannot resubmit {n:,}: {cause}." for cause, n in outcome.refused.items())
        raise UserError("\n".join(map(printable, causes)))


def _as_rows(letter: "DeadLetter") -> str:
    notes = " (truncated)" * bool(letter.truncated_from) + " (resubmitted)" * letter.resubmitted
    time, origin = f"{letter.time:%Y-%m-%d %H:%M:%S}", str(letter.origin or "")
    if (text := letter.text) is None:
        text = f"binary: {letter.value[:_SHOWN].hex(' ')}"
    if len(text) > _SHOWN:
        text = f"{text[:_SHOWN]}... ({len(letter.value):,} bytes)"
    row = _ROW.format(letter.name, time, origin, letter.error + notes)
    return f"{printable(row).rstrip()}\n{' ' * 12}{printable(text)}"
