"""The commands that set up a site and run its stream."""

from pathlib import Path

import click

from schemas.mapping import InputMapping, MappingSettings
from schemas.settings import FileSettings, KafkaSettings, ScoringSettings, WorkerSettings
from sdgad_cli.options import PATH, with_settings

_STOP_WITHIN = 20.0  # seconds; Kubernetes allows 30


@click.command()
@with_settings()
def demo() -> None:
    """Watch simulated payments turn into alerts. Needs no Kafka."""
    from sdgad_cli.demo import run_demo

    run_demo()


@click.group()
def topics() -> None:
    """Manage the site's topics."""


@topics.command()
@click.option(
    "--partitions",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="The most workers that a role can use. It is fixed for the site's life.  [default: 4]",
)
@click.option(
    "--replication-factor",
    type=click.IntRange(1, 32),
    metavar="N",
    help="Copies of each new topic.  [default: 3, or as many as there are brokers]",
)
@click.option(
    "--dry-run", is_flag=True, help="Change nothing, and print a script for an administrator."
)
@with_settings(kafka=KafkaSettings)
def create(
    partitions: int | None, replication_factor: int | None, dry_run: bool, kafka: KafkaSettings
) -> None:
    """Create the topics that are missing, and check the others. Safe to repeat."""
    from sdgad_io.kafka.cluster import Cluster
    from sdgad_io.kafka.delivery import deliver
    from sdgad_io.kafka.lineage import unkept_requests
    from sdgad_io.kafka.topic_checks import enforce
    from sdgad_io.kafka.topics import create_topics, plan_topics

    if dry_run:
        plan = plan_topics(Cluster(kafka), partitions, replication_factor)
        click.echo("\n".join(plan.script(kafka.brokers)))
        return
    cluster = Cluster(kafka)
    requests = unkept_requests(cluster)  # first, so that a run that is cut short can be repeated
    plan = create_topics(cluster, partitions, replication_factor)
    for name, count in plan.existing.items():
        click.echo(f"exists  {name} ({_some(count, 'partition')})")
    for name, count, *_ in plan.missing:
        click.echo(
            f"created {name} ({_some(count, 'partition')}, {_some(plan.replicas, 'replica')})"
        )
    if requests:
        kept = deliver(cluster, topic := requests[0].topic, requests)
        click.echo(f"copied  {_some(kept, 'earlier request')} to forget, to {topic}")
    enforce(plan.findings)


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count > 1)}"


@click.command()
@click.option(
    "--model",
    type=PATH,
    metavar="DIR",
    help="A bundle to score with, in place of the registry's models.",
)
@with_settings(
    settings=WorkerSettings, kafka=KafkaSettings, scoring=ScoringSettings, mapping=MappingSettings
)
def worker(
    model: Path | None,
    settings: WorkerSettings,
    kafka: KafkaSettings,
    scoring: ScoringSettings,
    mapping: MappingSettings,
) -> None:
    """Run the sequencer, neighborhoods and scorer, or one of them."""
    import signal

    # Until the event loop takes these over, there is nothing to checkpoint.
    signal.signal(signal.SIGTERM, lambda *_: click.get_current_context().exit(0))

    from processors.allocation import tune_allocation

    tune_allocation()

    import asyncio
    import threading

    from processors.config import Config
    from processors.worker import Worker

    process = Worker(Config(kafka, settings, scoring, mapping, model))
    deadline = threading.Timer(_STOP_WITHIN, lambda: _exit_unfinished(kafka, process.failure))
    deadline.daemon = True

    async def limit_stopping() -> None:
        await process.stop.wait()
        deadline.start()

    async def run() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, process.stop.set)
        await asyncio.gather(limit_stopping(), process.run())

    try:
        asyncio.run(run())
    finally:
        deadline.cancel()


def _exit_unfinished(kafka: KafkaSettings, failure: Exception | None) -> None:
    """Clients wait on a silent broker for minutes. Leaving them is a crash, which is safe."""
    import os

    import structlog

    structlog.get_logger().error(
        f"Could not checkpoint and stop within {_STOP_WITHIN:g} s. Is Kafka at "
        f"{','.join(kafka.brokers)} answering? The next owner resumes from the last checkpoint."
    )
    if failure:
        click.echo(f"Error: {failure}", err=True)
    os._exit(1)


@click.command()
@click.argument("file", type=PATH)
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
@with_settings(kafka=KafkaSettings, mapping=MappingSettings, files=FileSettings)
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
    from itertools import chain

    from sdgad_cli.progress import progress_bars
    from sdgad_core.manifest import read_manifest
    from sdgad_io.files import read_messages
    from sdgad_io.kafka.cluster import Cluster
    from sdgad_io.kafka.replay import replay as publish
    from sdgad_io.kafka.site import visible_site
    from sdgad_io.kafka.topics import Topics, require_topics

    default = InputMapping.from_dict(read_manifest(model).mapping) if model else InputMapping()
    cluster, topic = Cluster(kafka), Topics.of(kafka).interactions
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
        sent = publish(cluster, chain.from_iterable(chunks), rate, warm)
    click.echo(f"Published {sent:,} events to {topic}{', as history' * warm}.")


COMMANDS = [demo, topics, worker, replay]
