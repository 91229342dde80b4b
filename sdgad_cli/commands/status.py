"""`sdgad status`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import click
import msgspec

from sdgad_cli.options import json_option, settings_options
from sdgad_cli.output.text import aligned, printable
from sdgad_schemas.settings.kafka import KafkaSettings

if TYPE_CHECKING:
    from sdgad_processors.monitoring.status import PartitionStatus, Status


@click.command()
@json_option(help="Print one JSON object.")
@settings_options
def status(as_json: bool, kafka: KafkaSettings) -> None:
    """Show the site's problems and totals, the live model, and each role's lag."""
    from sdgad_processors.monitoring.status import read_status

    found = read_status(kafka)
    click.echo(msgspec.json.encode(found).decode() if as_json else "\n".join(_lines(found)))


def _lines(found: "Status") -> Iterator[str]:
    for problem in found.problems:
        yield printable(f"PROBLEM  {problem.cause}: {problem.message}")
    if found.problems:
        yield ""
    if not found.started:
        yield "No sequencer has started yet.\n"
    reports = found.reports
    totals = {  # an empty one is left out
        "Live model": found.live_model or "none in the registry",
        "Shadow model": found.shadow_model,
        "Policy": found.policy,
        **{f"Window {n}": f"incomplete until {t}" for n, t in found.incomplete_windows.items()},
        **{kind.capitalize(): printable(", ".join(names)) for kind, names in found.fields.items()},
        "Scored": f"{found.scored:,}",
        "Late": f"{found.late:,}",
        "Degraded": found.degraded and f"{found.degraded:,}",
        "Restamped": found.restamped and f"{found.restamped:,}",
        "Alerts": f"{found.alerts:,}",
        "Withheld": found.withheld and f"{found.withheld:,}",
        "Decisions": (found.policy or found.served) and _by_reason(found.decisions),
        "Served": found.served
        and f"{found.served:,}, of which the stream would decide {found.disagreements:,} otherwise",
        "Reports": (reports.applied or reports.waiting)
        and f"{reports.applied:,} applied ({reports.late:,} late), {reports.waiting:,} waiting",
        "Dead letters": _by_reason(found.dead_letters),
        "Skipped": _by_reason(found.skipped),
    }
    yield from aligned([(name, str(text)) for name, text in totals.items() if text], "<<")
    rows = [("ROLE", "PARTITION", "OFFSET", "LAG", "")]
    for name, role in found.roles.items():
        unit = "records" if name == "sequencer" else "batches"
        rows.append((name, "all", "", _number(role.lag), unit))
        rows += [
            ("", f"{p.topic}[{p.partition}]", str(p.offset), _number(p.lag), _remark(p))
            for p in role.partitions
        ]
    yield ""
    yield from aligned(rows, "<<>><")
    if any(role.workers is None for role in found.roles.values()):
        yield "\nA role that has stopped would not show: that needs Describe on its group."


def _remark(partition: "PartitionStatus") -> str:
    if partition.lost:
        return "LOST"
    return (
        f"+ {partition.uncommitted:,} behind an open transaction" if partition.uncommitted else ""
    )


def _number(lag: int | None) -> str:
    return "unknown" if lag is None else f"{lag:,}"


def _by_reason(counts: Mapping[str, int]) -> str:
    parts = ", ".join(f"{reason} {count:,}" for reason, count in sorted(counts.items()))
    return f"{sum(counts.values()):,} ({parts})" if counts else "0"
