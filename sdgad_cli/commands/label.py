"""`sdgad label`."""

import click

from sdgad_cli.options import settings_options
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--fraud", is_flag=True, help="These payments were fraud.")
@click.option("--honest", is_flag=True, help="They were not. This withdraws an earlier --fraud.")
@settings_options
def label(ids: tuple[str, ...], fraud: bool, honest: bool, kafka: KafkaSettings) -> None:
    """Publish labels for payments, dated now, as after a review."""
    if fraud == honest:
        raise UserError("Give exactly one of --fraud and --honest.")

    from sdgad_io.kafka.cluster import Cluster
    from sdgad_io.topics.labelling import payment_id, publish_labels
    from sdgad_io.topics.names import Topics

    distinct = list(dict.fromkeys(map(payment_id, ids)))
    count = publish_labels(Cluster(kafka), distinct, fraud)
    click.echo(
        f"Labelled {count:,} payment{'s' * (count > 1)} as {'fraud' if fraud else 'honest'}, on "
        f"{Topics(kafka).labels}. The trainer takes it from there."
    )
