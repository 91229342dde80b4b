"""`sdgad worker`."""

import ctypes
import gc
import os
import platform
import signal
import threading
from pathlib import Path

import click

from sdgad_cli.options import PATH, policy_option, settings_options
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.worker import WorkerSettings

_STOP_WITHIN = 20.0  # seconds; Kubernetes allows 30
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_M_ARENA_MAX = -8  # from malloc.h


@click.command()
@click.option(
    "--model",
    type=PATH,
    metavar="DIR",
    help="A bundle to score with, in place of the registry's models.",
)
@policy_option(help="A policy to decide by, in place of the registry's.")
@settings_options
def worker(
    model: Path | None,
    policy: Path | None,
    settings: WorkerSettings,
    kafka: KafkaSettings,
    scoring: ScoringSettings,
    mapping: MappingSettings,
) -> None:
    """Run the sequencer, neighborhoods and scorer, or one of them."""
    # Until the event loop takes these over, there is nothing to checkpoint.
    signal.signal(signal.SIGTERM, lambda *_: click.get_current_context().exit(0))

    _tune_allocation()

    import asyncio

    from sdgad_processors.runtime.config import WorkerConfig
    from sdgad_processors.worker import Worker

    process = Worker(WorkerConfig(kafka, settings, scoring, mapping, model, policy))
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
    import structlog

    structlog.get_logger().error(
        f"Could not checkpoint and stop within {_STOP_WITHIN:g} s. Is Kafka at "
        f"{','.join(kafka.brokers)} answering? The next owner resumes from the last checkpoint."
    )
    if failure:
        click.echo(f"Error: {failure}", err=True)
    os._exit(1)


def _tune_allocation() -> None:
    """Call it before any thread starts, and so before the worker's libraries are imported."""
    # A fetch makes thousands of objects and no cycles: the default spends a tenth of CPU on them.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # glibc gives threads heaps of their own, and each would keep its own peak.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
