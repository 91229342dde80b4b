"""`sdgad serve`."""

import signal
import sys
from pathlib import Path

import click

from sdgad_cli.options import PATH, policy_option, settings_options
from sdgad_cli.signals import exit_on_signal
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.serving import ServeSettings

_SWITCH_THREADS_EVERY = 0.0005  # seconds. By default, a request could wait 5 ms for each turn.


@click.command()
@click.option(
    "--model", type=PATH, metavar="DIR", help="A bundle to score with, in place of the registry's."
)
@policy_option(help="A policy to decide by, in place of the registry's.")
@settings_options
def serve(
    model: Path | None,
    policy: Path | None,
    settings: ServeSettings,
    kafka: KafkaSettings,
    scoring: ScoringSettings,
    mapping: MappingSettings,
) -> None:
    """Answer POST /v1/decisions, beside a site's workers."""
    settings.check_exposure()
    exit_on_signal()  # until the event loop takes these over
    sys.setswitchinterval(_SWITCH_THREADS_EVERY)

    import asyncio

    from threadpoolctl import threadpool_limits

    from sdgad_processors.serving.server import Server

    server = Server(settings, kafka, scoring, mapping, model, policy)
    threadpool_limits(scoring.threads, "blas")  # once, and not around each request

    async def run() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, server.stop.set)
        await server.run()

    asyncio.run(run())
