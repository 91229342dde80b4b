"""`sdgad model`: the registry's commands. None of them loads torch."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from sdgad_cli.options import PATH, json_option, settings_options
from sdgad_cli.output.text import say, suggest
from sdgad_core.errors import ModelError
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.registry import Entry, Pointers
from sdgad_schemas.settings.kafka import KafkaSettings, RegistrySettings

if TYPE_CHECKING:
    from sdgad_core.bundle.bundle import Bundle
    from sdgad_io.registry import Registry, RegistryEdit

_ROW = "{:<14}{:<10}{:<18}{:<9}{:<10}{:>8}{:>9}{:>12}"


@click.group()
def model() -> None:
    """Store models on Kafka, and choose which ones workers use.

    A VERSION may be shortened to its first characters.
    """


@model.command("list")
@json_option(help="Print each version as a line of JSON.")
@settings_options
def list_(as_json: bool, kafka: KafkaSettings) -> None:
    """Show every stored version, oldest first, with the gate's figures."""
    registry = _open(kafka)
    if as_json:
        for version, entry in registry.entries.items():
            status = _status(version, registry.pointers)
            fields = {key: getattr(entry, key) for key in ("pushed_at", "source", "decisions")}
            click.echo(msgspec.json.encode({"version": version, "status": status} | fields))
    elif registry.entries:
        say(_table(registry))
    else:
        click.echo("No models yet. `sdgad model push DIR` and `sdgad trainer` add them.", err=True)


@model.command()
@click.argument("directory", metavar="DIR", type=PATH)
@click.option(
    "--promote/--no-promote",
    default=None,
    help="Make it live.  [default: only if no model is live yet]",
)
@settings_options
def push(
    directory: Path, promote: bool | None, kafka: KafkaSettings, settings: RegistrySettings
) -> None:
    """Store the bundle in DIR."""
    from sdgad_core.bundle.bundle import Bundle
    from sdgad_io.registry import edit

    bundle, registry = Bundle.load(directory), _open(kafka)
    version = bundle.manifest.version
    try:
        _check_fits(registry, bundle)
        unfit = None
    except ModelError as problem:
        if promote or (promote is None and not registry.pointers.live):
            raise
        unfit = problem

    def change(draft: "RegistryEdit") -> bool:
        draft.add(bundle, "push", settings.keep_models)
        if promote or (promote is None and not draft.pointers.live):
            draft.promote(version)
        return draft.pointers.live == version

    live = edit(registry, change)
    click.echo(f"Pushed model {version}{', which is live' * live}.")
    if unfit:
        click.echo(f"It cannot be promoted on this site. {unfit}", err=True)
    elif not live:
        suggest("model", "promote", version)


@model.command()
@click.argument("version", required=False)
@click.option("--out", type=PATH, metavar="DIR", required=True, help="The folder for the bundle.")
@settings_options
def pull(version: str | None, out: Path, kafka: KafkaSettings) -> None:
    """Save VERSION, or the live model, as a bundle."""
    registry = _open(kafka)
    version = _version(registry, version, registry.pointers.live, "live")
    registry.bundle(version).save(out)
    click.echo(f"Wrote model {version} to {out}.")


@model.command()
@click.argument("version", required=False)
@settings_options
def promote(version: str | None, kafka: KafkaSettings) -> None:
    """Make VERSION, or the shadow, live. The gate has no say in this."""
    from sdgad_io.registry import edit

    registry = _open(kafka)
    chosen = _version(registry, version, registry.pointers.shadow, "shadow")
    _check_fits(registry, registry.bundle(chosen))
    edit(registry, lambda draft: draft.promote(chosen))
    click.echo(f"Model {chosen} is live.")


@model.command()
@click.argument("version", required=False)
@click.option("--off", is_flag=True, help="Have no shadow.")
@settings_options
def shadow(version: str | None, off: bool, kafka: KafkaSettings) -> None:
    """Have VERSION score every event beside the live model, without alerts."""
    from sdgad_io.registry import edit
    from sdgad_io.topics.names import Topics

    if off == (version is not None):
        raise UserError("Give either a VERSION or --off.")
    registry = _open(kafka)
    chosen = None if version is None else registry.find(version)
    if chosen:
        _check_fits(registry, registry.bundle(chosen))
    edit(registry, lambda draft: draft.shadow(chosen))
    topic = Topics(registry.cluster.settings).shadow_scores
    click.echo(f"Model {chosen} is the shadow, on {topic}." if chosen else "There is no shadow.")


@model.command()
@settings_options
def rollback(kafka: KafkaSettings) -> None:
    """Go back to the model that was live before. Each repeat goes one further back."""
    from sdgad_io.registry import edit

    registry = _open(kafka)

    def change(draft: "RegistryEdit") -> tuple[str | None, str]:
        left, live = draft.pointers.live, draft.roll_back()
        _check_fits(registry, registry.bundle(live))
        return left, live

    left, live = edit(registry, change)
    click.echo(f"Model {live} is live again, in place of {left}.")


def _open(kafka: KafkaSettings) -> "Registry":
    from sdgad_io.registry import Registry
    from sdgad_io.site.stored_settings import connect

    return Registry(connect(kafka, inputs=False))


def _version(registry: "Registry", name: str | None, default: str | None, role: str) -> str:
    if name is not None:
        return registry.find(name)
    if default is None:
        raise UserError(f"There is no {role} model. Name a VERSION from `sdgad model list`.")
    return default


def _check_fits(registry: "Registry", bundle: "Bundle") -> None:
    from sdgad_io.site.definition import check_model, find_site

    if site := find_site(registry.cluster):
        check_model(bundle.manifest, site.mapping, site.history)


def _table(registry: "Registry") -> Iterator[str]:
    yield _ROW.format(
        "VERSION", "STATUS", "PUSHED (UTC)", "SOURCE", "GATE", "AP", "LIVE AP", "ALERT RATE"
    )
    for version, entry in registry.entries.items():
        status, pushed = _status(version, registry.pointers), f"{entry.pushed_at:%Y-%m-%d %H:%M}"
        yield _ROW.format(version, status, pushed, entry.source, *_gate_figures(entry)).rstrip()


def _status(version: str, pointers: Pointers) -> str:
    if version == pointers.live:
        return "live"
    if version == pointers.shadow:
        return "shadow"
    return "previous" if version in pointers.previous[:1] else "stored"


def _gate_figures(entry: Entry) -> tuple[str, str, str, str]:
    if not entry.decisions:
        return "", "", "", ""
    last = entry.decisions[-1]
    about = "~" * bool(last.doubtful)
    ap = "" if last.ap is None else f"{about}{last.ap:.4f}"
    live_ap = f"{about}{last.comparison.live_ap:.4f}" if last.comparison else ""
    return last.outcome, ap, live_ap, f"{last.alert_rate:.2%}"
