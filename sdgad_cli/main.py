"""The entry point. Commands import what is heavy only when they run, so `--help` is instant."""

import atexit
import os
import pkgutil
import signal
import sys
import threading
from importlib import import_module
from typing import Any

import click

from sdgad_cli import commands
from sdgad_core.errors import ModelError
from sdgad_schemas.errors import UserError


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> None:
        """The whole life of a process."""
        status = 1  # as after a traceback
        atexit.register(lambda: _exit_past_threads(status))  # the first in is the last to run
        try:
            self.main(*args, **kwargs)
        except SystemExit as stop:
            status = int(stop.code or 0)
            raise

    def invoke(self, ctx: click.Context) -> Any:
        # SIGTERM unwinds as Ctrl-C does, so that scratch files are removed.
        former = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            return super().invoke(ctx)
        except (UserError, ModelError) as error:
            raise click.ClickException(str(error)) from error
        finally:
            signal.signal(signal.SIGTERM, former)


def _exit_past_threads(status: int) -> None:
    """A thread that is left may hold a Kafka client, which OpenSSL's exit handler would crash."""
    if threading.active_count() > 1:
        os._exit(status)  # click and the logs flush each line


@click.group(
    cls=_Commands,
    commands=[
        getattr(import_module(f"{commands.__name__}.{module.name}"), module.name)
        for module in pkgutil.iter_modules(commands.__path__)
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="sdgad")
def main() -> None:
    """Fraud scoring on Kafka streams with SDGAD. Start with `sdgad demo`."""
