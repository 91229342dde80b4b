"""`sdgad demo`."""

import click

from sdgad_cli.options import with_settings


@click.command()
@with_settings()
def demo() -> None:
    """Watch simulated payments turn into alerts. Needs no Kafka."""
    from sdgad_cli.demo import run_demo

    run_demo()
