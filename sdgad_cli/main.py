"""The entry point. Commands import what is heavy only when they run, so `--help` is instant."""

import signal
import sys
from typing import Any

import click

from schemas.errors import UserError
from sdgad_cli import stream_commands
from sdgad_cli.alerts import alerts
from sdgad_cli.dead_letters import dead_letters
from sdgad_cli.evaluate import evaluate
from sdgad_cli.forget import forget
from sdgad_cli.inject import inject
from sdgad_cli.model import model
from sdgad_cli.probe import probe
from sdgad_cli.rings import rings
from sdgad_cli.score import score
from sdgad_cli.simulate import simulate
from sdgad_cli.status import status
from sdgad_cli.threshold import threshold
from sdgad_cli.train import train
from sdgad_cli.trainer import trainer
from sdgad_core.errors import ModelError

_ON_FILES = [simulate, inject, train, threshold, score, evaluate]
_ON_A_SITE = [alerts, status, probe, dead_letters, forget, trainer, model]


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
    commands=[*_ON_FILES, *stream_commands.COMMANDS, *_ON_A_SITE, rings],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="sdgad")
def main() -> None:
    """Fraud scoring on Kafka streams with SDGAD. Start with `sdgad demo`."""
