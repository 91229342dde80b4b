"""`sdgad replay`."""

from itertools import chain
from pathlib import Path

import click

from sdgad_cli.options import PATH, file_argument, settings_options
from sdgad_cli.output.progress import progress_bars
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings


@click.command()
@file_argument
@click.option(
    "--rate",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="Events a second.  [default: as fast as possible]",
)
@click.option(
    "--model",
    type=PATH,
    metavar="DIR",
    help="A bundle whose mapping to use, until a site has its own.",
)
@click.option("--warm", is_flag=True, help="Only fill accounts' histories: no scores, no alerts.")
@click.option(
    "--whole-ids/--no-whole-ids",
    default=None,
    help="Publish the id or account 17.0 as 17, or as it is. --warm asks, if the file has such.",
)
@settings_options
def replay(
    file: Path,
    rate: float | None,
    warm: bool,
    whole_ids: bool | None,
    model: Path | None,
    kafka: KafkaSettings,
    mapping: MappingSettings,
    files: FileSettings,
) -> None:
    """Publish FILE's events to PREFIX.interactions, in time order."""
    from sdgad_core.bundle.manifest import read_manifest
    from sdgad_io.files.messages import read_messages
    from sdgad_io.kafka.cluster import Cluster
    from sdgad_io.site.definition import visible_site
    from sdgad_io.topics.checks import require_topics
    from sdgad_io.topics.names import Topics
    from sdgad_io.topics.publishing import publish_events

    default = InputMapping.from_dict(read_manifest(model).mapping) if model else InputMapping()
    cluster, topic = Cluster(kafka), Topics(kafka).interactions
    require_topics(cluster, [topic])
    may_lack = []
    if site := visible_site(cluster):  # a record may lack its features, so a file of records may
        default = site.mapping
        may_lack = [*default.numeric.values(), *default.categorical.values()]
    # Every column is published, so nothing depends on which of them alerts will copy.
    resolved = mapping.resolve(default).for_files()
    with progress_bars() as progress:
        chunks = read_messages(
            file,
            resolved,
            files,
            progress,
            require=[mapping.id] if mapping.id else [],
            presumed_order=mapping.date_order is None,
            # History is of no use under other names than those of the events that follow it.
            whole_ids=whole_ids if warm else bool(whole_ids),
            may_lack=may_lack,
        )
        sent = publish_events(cluster, chain.from_iterable(chunks), rate, warm)
    click.echo(f"Published {sent:,} events to {topic}{', as history' * warm}.")
