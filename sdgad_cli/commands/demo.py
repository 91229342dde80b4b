"""`sdgad demo`."""

import click

from sdgad_cli.options import settings_options


@click.command()
@settings_options
def demo() -> None:
    """Watch simulated payments raise alerts and get declined. Needs no Kafka."""
    from sdgad_cli.demo.steps import run_demo

    run_demo()
