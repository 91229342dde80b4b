"""`sdgad probe`."""

import click

from sdgad_cli.options import settings_options
from sdgad_schemas.settings.kafka import KafkaSettings


@click.command()
@click.option(
    "--timeout-s",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    metavar="X",
    help="How long to wait for the score.",
)
@settings_options
def probe(timeout_s: float, kafka: KafkaSettings) -> None:
    """Prove that the site scores. The event raises no alert, and enters no history or training."""
    from sdgad_io.kafka.cluster import Cluster
    from sdgad_processors.monitoring import probe

    result, seconds = probe.probe(Cluster(kafka), timeout_s)
    click.echo(f"Model {result.model} gave the probe {result.score:.4f}, after {seconds:.2f} s.")
