"""What `model list` prints, as text or as JSON."""

from collections.abc import Iterator
from typing import Any

from sdgad_io.registry import Registry
from sdgad_schemas.messages.registry import Entry, Pointers

_ROW = "{:<14}{:<10}{:<18}{:<9}{:<10}{:>8}{:>9}{:>12}"


def as_objects(registry: Registry) -> Iterator[dict[str, Any]]:
    for version, entry in registry.entries.items():
        yield {
            "version": version,
            "status": _status(version, registry.pointers),
            "pushed_at": entry.pushed_at,
            "source": entry.source,
            "decisions": entry.decisions,
        }


def table_lines(registry: Registry) -> Iterator[str]:
    yield _ROW.format(
        "VERSION", "STATUS", "PUSHED (UTC)", "SOURCE", "GATE", "AP", "LIVE AP", "ALERT RATE"
    )
    for version, entry in registry.entries.items():
        status, pushed = _status(version, registry.pointers), f"{entry.pushed_at:%Y-%m-%d %H:%M}"
        yield _ROW.format(version, status, pushed, entry.source, *_figures(entry)).rstrip()


def _status(version: str, pointers: Pointers) -> str:
    if version == pointers.live:
        return "live"
    if version == pointers.shadow:
        return "shadow"
    return "previous" if version in pointers.previous[:1] else "stored"


def _figures(entry: Entry) -> tuple[str, str, str, str]:
    if not entry.decisions:
        return "", "", "", ""
    last = entry.decisions[-1]
    about = "~" * bool(last.doubtful)
    ap = "" if last.ap is None else f"{about}{last.ap:.4f}"
    live_ap = f"{about}{last.comparison.live_ap:.4f}" if last.comparison else ""
    return last.outcome, ap, live_ap, f"{last.alert_rate:.2%}"
