"""`sdgad explain`."""

from typing import Annotated

import click
from msgspec import Meta

from sdgad_cli.options import json_option, settings_options
from sdgad_schemas.settings.inputs import InputSettings
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.service import ServiceSettings


class _Sources(InputSettings, frozen=True, kw_only=True):
    data_dir: Annotated[str, Meta(description="The trainer's, which holds its archive.")] = (
        ServiceSettings().data_dir
    )


@click.command()
@click.argument("id_", metavar="ID")
@json_option(help="Print it as one JSON object.")
@click.option(
    "--search",
    metavar="N",
    type=click.IntRange(min=1),
    default=200_000,
    show_default=True,
    help="How many of each partition's newest records to read, at most.",
)
@settings_options
def explain(id_: str, as_json: bool, search: int, sources: _Sources, kafka: KafkaSettings) -> None:
    """Show what was decided for a payment, and why, from the trainer's archive and the topics."""
    from sdgad_cli.explaining import look_up
    from sdgad_cli.output.explanation import explanation_lines
    from sdgad_cli.output.text import say
    from sdgad_io.archive.index import archive_folder
    from sdgad_io.topics.labelling import payment_id

    folder = archive_folder(sources.data_dir, kafka.prefix)
    found = look_up(payment_id(id_), folder, kafka, sources, search)
    say([found.to_json().decode()] if as_json else explanation_lines(found))
