"""`sdgad topics`."""

import click

from sdgad_cli.options import settings_options
from sdgad_cli.output.text import say
from sdgad_schemas.settings.kafka import KafkaSettings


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
@settings_options
def create(
    partitions: int | None, replication_factor: int | None, dry_run: bool, kafka: KafkaSettings
) -> None:
    """Create the topics that are missing, and check the others. Safe to repeat."""
    from sdgad_io.kafka.cluster import Cluster
    from sdgad_io.kafka.delivery import deliver
    from sdgad_io.site.erasure import unlogged_requests
    from sdgad_io.topics.checks import report_issues
    from sdgad_io.topics.creation import create_topics, plan_topics

    cluster = Cluster(kafka)
    if dry_run:
        say(plan_topics(cluster, partitions, replication_factor).script(kafka.brokers))
        return
    requests = unlogged_requests(cluster)  # first, so that a run that is cut short can be repeated
    plan = create_topics(cluster, partitions, replication_factor)
    for name, count in plan.existing.items():
        click.echo(f"exists  {name} ({_counted(count, 'partition')})")
    for name, count, *_ in plan.missing:
        click.echo(
            f"created {name} ({_counted(count, 'partition')}, {_counted(plan.replicas, 'replica')})"
        )
    if requests:
        kept = deliver(cluster, topic := requests[0].topic, requests)
        click.echo(f"copied  {_counted(kept, 'earlier request')} to forget, to {topic}")
    report_issues(plan.issues)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count > 1)}"
