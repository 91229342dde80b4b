"""`sdgad policy`: check a policy, and change the live one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from sdgad_cli.options import PATH, file_argument, json_option, settings_options
from sdgad_cli.output.text import aligned, printable, say
from sdgad_schemas.durations import microseconds
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.mapping import MappingSettings

if TYPE_CHECKING:
    from sdgad_io.policies.policy import Policy
    from sdgad_io.registry.policies import PolicyEdit, PolicyRegistry

_SETTLED_AFTER = timedelta(days=7)  # a time on a list is kept this long, for late events

_until_option = click.option(
    "--until", metavar="TIME", help="Only for events before this time, or for so long, as in 2h."
)


@click.group()
def policy() -> None:
    """Check policies, store them on Kafka, and change the live one.

    Workers and `serve` follow within seconds. A VERSION may be shortened to its first characters.
    """


@policy.command()
@file_argument
@click.option("--model", type=PATH, metavar="DIR", help="A bundle whose fields to check against.")
@settings_options
def check(file: Path, model: Path | None, given: MappingSettings, kafka: KafkaSettings) -> None:
    """Check the policy in FILE against the fields of --model, the mapping flags or the site."""
    from sdgad_core.bundle.manifest import read_manifest
    from sdgad_io.kafka.cluster import Unreachable
    from sdgad_io.policies.files import read_policy
    from sdgad_io.registry.fitting import Fit, find_fit
    from sdgad_io.site.stored_settings import connect

    found, fit = read_policy(file), None
    if model or given.given:
        fit = Fit.of(given, read_manifest(model) if model else None)
    else:
        Fit.assumed(found).check(found, file)  # what is wrong anywhere need not wait for Kafka
        with suppress(Unreachable):
            fit = find_fit(connect(kafka, inputs=False))
    if fit:
        fit.check(found, file)
    else:
        click.echo("Its fields are not checked: no site was found. Give --model.", err=True)
    say([f"Policy {found.version} is valid: {_contents(found)}."])


@policy.command()
@file_argument
@settings_options
def push(file: Path, kafka: KafkaSettings) -> None:
    """Store the policy in FILE, and make it live."""
    from sdgad_io.policies.files import read_policy
    from sdgad_io.registry.fitting import Fit, find_fit
    from sdgad_io.registry.policies import PUSH

    new, registry = read_policy(file), _open(kafka)
    (find_fit(registry.cluster) or Fit.assumed(new)).check(new, file)

    def change(draft: "PolicyEdit") -> str | None:
        former = draft.pointers.live
        draft.add(new, PUSH)
        draft.make_live(new.version)
        return former

    former = registry.edit(change)
    say([f"Pushed policy {new.version}, which is live: {_contents(new)}."])
    if former and registry.entry(former).change != PUSH and former != new.version:
        with suppress(UserError):  # this push may be what replaces a damaged one
            for line in _losses(registry.policy(former), new):
                click.echo(line, err=True)


@policy.command("list")
@json_option(help="Print each version as a line of JSON.")
@settings_options
def list_(as_json: bool, kafka: KafkaSettings) -> None:
    """Show every stored version, oldest first."""
    registry = _open(kafka)
    pointers, rows = registry.pointers, [("VERSION", "STATUS", "STORED (UTC)", "RULES", "CHANGE")]
    statuses = dict.fromkeys(pointers.previous[:1], "previous") | {pointers.live or "": "live"}
    for version, entry in registry.entries.items():
        status, rules = statuses.get(version, "stored"), [rule.name for rule in entry.spec.rules]
        rows.append((version, status, f"{entry.stored_at:%F %R}", str(len(rules)), entry.change))
        if as_json:
            fields = {"pushed_at": entry.stored_at, "change": entry.change, "rules": rules}
            click.echo(msgspec.json.encode({"version": version, "status": status} | fields))
    if not rows[1:]:
        click.echo("No policies yet. `sdgad policy push FILE` adds one.", err=True)
    elif not as_json:
        say(aligned(rows, "<<<><"))


@policy.command()
@click.argument("version", required=False)
@click.option("--out", type=PATH, metavar="FILE", required=True, help="Long lists go beside it.")
@settings_options
def pull(version: str | None, out: Path, kafka: KafkaSettings) -> None:
    """Save VERSION, or the live policy, as a file."""
    from sdgad_io.policies.files import write_policy

    registry = _open(kafka)
    version = _live(registry.pointers.live) if version is None else registry.find(version)
    files = [out, *write_policy(registry.policy(version), out)]
    click.echo(f"Wrote policy {version} to {', '.join(map(str, files))}.")


@policy.command()
@click.option("--off", is_flag=True, help="Have no policy: the model alone decides.")
@settings_options
def rollback(off: bool, kafka: KafkaSettings) -> None:
    """Go back to the policy that was live before. Each repeat goes one further back."""
    from sdgad_io.registry.fitting import find_fit

    registry = _open(kafka)
    fit = find_fit(registry.cluster)

    def change(draft: "PolicyEdit") -> str:
        left = draft.pointers.live
        if off:
            draft.make_live(None)
            return "There is no live policy."
        live = draft.roll_back()
        if fit:
            fit.check(registry.policy(live), f"Policy {live}")
        return f"Policy {live} is live again{f', in place of {left}' if left else ''}."

    click.echo(registry.edit(change))


@policy.command()
@click.argument("name", metavar="LIST")
@click.argument("values", metavar="VALUE...", nargs=-1, required=True)
@_until_option
@settings_options
def add(name: str, values: tuple[str, ...], until: str | None, kafka: KafkaSettings) -> None:
    """Put values on a list of the live policy."""
    _change_list(kafka, name, values, True, until)


@policy.command()
@click.argument("name", metavar="LIST")
@click.argument("values", metavar="VALUE...", nargs=-1, required=True)
@_until_option
@settings_options
def remove(name: str, values: tuple[str, ...], until: str | None, kafka: KafkaSettings) -> None:
    """Take values off a list of the live policy."""
    _change_list(kafka, name, values, False, until)


def _change_list(
    kafka: KafkaSettings, name: str, values: tuple[str, ...], listed: bool, until: str | None
) -> None:
    from sdgad_io.registry.fitting import find_fit

    if not all(map(str.strip, values)):
        raise UserError("A value is empty.")
    registry, now = _open(kafka), datetime.now(UTC)
    fit = find_fit(registry.cluster)
    end = None if until is None else _time(until, now, fit.read_time if fit else None)
    if end and fit and fit.now and end < fit.now:
        click.echo(
            f"The payments are past {end:%FT%TZ} already, so this changes no decision.", err=True
        )
    what = f"{len(values):,} value{'s' * (len(values) > 1)}"
    summary = f"add {what} to {name}" if listed else f"remove {what} from {name}"
    summary += f" until {end:%FT%TZ}" if end else ""
    past = min(now, fit.now) - _SETTLED_AFTER if fit and fit.now else None

    def change(draft: "PolicyEdit") -> "Policy | None":
        live = registry.policy(_live(draft.pointers.live))
        if (new := live.with_listed(name, values, listed, end)).version == live.version:
            return None
        draft.add(new := new.settled(name, past) if past else new, summary)
        draft.make_live(new.version)
        return new

    if new := registry.edit(change):
        say([printable(f"Policy {new.version} is live: {summary}. It has {new.size(name):,}.")])
    else:
        click.echo(f"Nothing changed: {name} {'has all' if listed else 'has none'} of these.")


def _open(kafka: KafkaSettings) -> "PolicyRegistry":
    from sdgad_io.registry.policies import PolicyRegistry
    from sdgad_io.site.stored_settings import connect

    return PolicyRegistry(connect(kafka, inputs=False))


def _live(version: str | None) -> str:
    if version is None:
        raise UserError("There is no live policy. `sdgad policy push FILE` makes one live.")
    return version


def _time(text: str, now: datetime, read: Callable[[str], int] | None) -> datetime:
    from sdgad_io.values import parsing

    try:
        with suppress(UserError):
            span = microseconds("--until", text, brief=True)
            return parsing.moment(min(parsing.since_epoch(now) + span, parsing.LATEST))
        return parsing.moment(read(text) if read else parsing.time(text, "s"))
    except ValueError:
        raise UserError(
            f"--until takes a time, as in 2027-01-31T12:00Z, or a length, as in 2h; found {text!r}."
        ) from None


def _contents(found: "Policy") -> str:
    spec = found.spec
    counts = {"rule": len(spec.rules), "window": len(spec.windows), "list": len(spec.lists)}
    parts = [f"{count} {kind}{'s' * (count != 1)}" for kind, count in counts.items()]
    values = sum(map(found.size, spec.lists))
    return ", ".join(parts) + (f" with {values:,} value{'s' * (values != 1)}" if spec.lists else "")


def _losses(former: "Policy", new: "Policy") -> Iterator[str]:
    """A file may be older than what `add` and `remove` have done since."""
    for name in former.spec.lists.keys() & new.spec.lists.keys():
        if lost := former.values(name) - new.values(name):
            yield (
                f"{name} has lost {len(lost):,} of the values that it had. If `policy add` put "
                "them there, `policy rollback` undoes this, and `policy pull` saves them."
            )
