"""The entry point. Commands import what is heavy only when they run, so `--help` is instant."""

import signal
import sys
from typing import Any

import click

from sdgad_cli.commands.alerts import alerts
from sdgad_cli.commands.dead_letters import dead_letters
from sdgad_cli.commands.demo import demo
from sdgad_cli.commands.evaluate import evaluate
from sdgad_cli.commands.forget import forget
from sdgad_cli.commands.inject import inject
from sdgad_cli.commands.model import model
from sdgad_cli.commands.probe import probe
from sdgad_cli.commands.replay import replay
from sdgad_cli.commands.rings import rings
from sdgad_cli.commands.score import score
from sdgad_cli.commands.simulate import simulate
from sdgad_cli.commands.status import status
from sdgad_cli.commands.threshold import threshold
from sdgad_cli.commands.topics import topics
from sdgad_cli.commands.train import train
from sdgad_cli.commands.trainer import trainer
from sdgad_cli.commands.worker import worker
from sdgad_core.errors import ModelError
from sdgad_schemas.errors import UserError

_ON_FILES = [simulate, inject, train, threshold, score, evaluate]
_ON_A_SITE = [
    topics,
    worker,
    replay,
    alerts,
    status,
    probe,
    dead_letters,
    forget,
    trainer,
    model,
]


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # SIGTERM unwinds as Ctrl-C does, so that scratch files are removed.
        former = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            return super().invoke(ctx)
        except (UserError, ModelError) as error:
            raise click.ClickException(str(error)) from error
        finally:
            signal.signal(signal.SIGTERM, former)


@click.group(
    cls=_Commands,
    commands=[*_ON_FILES, demo, *_ON_A_SITE, rings],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="sdgad")
def main() -> None:
    """Fraud scoring on Kafka streams with SDGAD. Start with `sdgad demo`."""
