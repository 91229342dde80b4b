"""`sdgad forget`."""

from typing import Literal

import click

from sdgad_cli.options import settings_options
from sdgad_schemas.settings.kafka import KafkaSettings


@click.command()
@click.argument("accounts", metavar="ID...", nargs=-1, required=True)
@click.option(
    "--side",
    type=click.Choice(["src", "dst"]),
    help="On a --bipartite site: whether the IDs are of payers or of payees.",
)
@settings_options
def forget(
    accounts: tuple[str, ...], side: Literal["src", "dst"] | None, kafka: KafkaSettings
) -> None:
    """Erase accounts from the workers, the trainer and the ring service, through any rebuild."""
    from sdgad_io.kafka.cluster import Cluster
    from sdgad_io.site import erasure

    count = erasure.forget(Cluster(kafka), accounts, side)
    click.echo(
        f"Asked the workers to erase {count:,} account{'s' * (count > 1)}, after the events that "
        "are already waiting. The inputs, alerts and dead letters keep their copies until "
        "retention removes them: see docs/guides/change-a-site.md."
    )
