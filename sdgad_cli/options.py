"""Turns groups of settings into a command's flags."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import click
from msgspec import Struct, inspect

from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.service import LogSettings
from sdgad_schemas.settings.sources import Setting, Sources, describe

Command = Callable[..., None]

PATH = click.Path(path_type=Path)


def with_settings(**groups: type[Struct]) -> Callable[[Command], Command]:
    """Adds each group's flags, and passes the loaded group under its keyword."""
    settings = [setting for group in groups.values() for setting in describe(group)]
    settings += describe(LogSettings)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def load_and_run(config: Path | None, **arguments: Any) -> None:
            from sdgad_cli.output.logs import configure_logs

            flags = {setting.key: arguments.pop(setting.key) for setting in settings}
            sources = Sources(flags, os.environ, config)
            configure_logs(sources.load(LogSettings).log_level)
            loaded = {name: sources.load(group) for name, group in groups.items()}
            with _kafka_errors() if KafkaSettings in groups.values() else nullcontext():
                command(**arguments, **loaded)

        result: Command = load_and_run
        result = click.option("--config", type=PATH, help="A TOML file of settings.")(result)
        for setting in reversed(settings):
            result = _option(setting)(result)
        return result

    return decorate


@contextmanager
def _kafka_errors() -> Iterator[None]:
    from confluent_kafka import KafkaException

    try:
        yield
    except KafkaException as error:
        raise UserError(f"Kafka answered: {error.args[0].str()}") from error


def _option(setting: Setting) -> Callable[[Command], Command]:
    """No flag has a default of its own, so that variables and the TOML file get their turn."""
    text, shape = setting.description, setting.shape
    if isinstance(shape, inspect.BoolType):
        return click.option(f"{setting.flag}/--no-{setting.flag[2:]}", default=None, help=text)
    if setting.default not in (None, ()):
        parts = setting.default if isinstance(setting.default, tuple) else (setting.default,)
        text += f"  [default: {','.join(map(str, parts))}]"
    if isinstance(shape, inspect.LiteralType):
        choice = click.Choice(shape.values, case_sensitive=False)
        return click.option(setting.flag, type=choice, help=text)
    metavar = {inspect.IntType: "N", inspect.FloatType: "X", inspect.StrType: "TEXT"}
    metavar[inspect.CustomType] = "SECRET"
    return click.option(setting.flag, metavar=metavar.get(type(shape), "A,B"), help=text)
