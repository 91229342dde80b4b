"""`sdgad forget`."""

from typing import Literal

import click

from sdgad_cli.options import settings_options
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option(
    "--side",
    type=click.Choice(["src", "dst"]),
    help="On a --bipartite site: whether the IDs are of payers or of payees.",
)
@click.option(
    "--entity", metavar="NAME", help="The IDs are values of this entity, such as card or device."
)
@settings_options
def forget(
    ids: tuple[str, ...],
    side: Literal["src", "dst"] | None,
    entity: str | None,
    kafka: KafkaSettings,
) -> None:
    """Erase accounts from the workers, the trainer and the ring service, through any rebuild."""
    if side and entity is not None:
        raise UserError("--side is for accounts, so it cannot go with --entity.")

    from sdgad_io.kafka.cluster import Cluster
    from sdgad_io.site import erasure
    from sdgad_io.topics.configs import REPORTS_KEPT_DAYS
    from sdgad_io.topics.names import Topics

    count = erasure.forget(Cluster(kafka), ids, side, entity)
    what = f"{entity} value" if entity else "account"
    click.echo(
        f"Asked the workers to erase {count:,} {what}{'s' * (count > 1)}, after the events that "
        "are already waiting. The inputs, alerts, decisions and dead letters keep their copies "
        f"until retention removes them. So does {Topics(kafka).reports}, for any reported payment, "
        f"and by default that takes {REPORTS_KEPT_DAYS} days: see docs/guides/change-a-site.md."
    )
