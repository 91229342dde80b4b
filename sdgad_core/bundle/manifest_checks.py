"""What each field of a manifest may hold. A checksum shows only that nobody changed it since."""

import re
from collections.abc import Callable
from typing import Any

MAX_HISTORY = 256
MAX_NUMERIC, MAX_CATEGORICAL = 256, 64

_RULES = ("value", "best_f1", "near_best_f1", "precision", "alert_rate")
_CURVE = ["thresholds", "alerts", "judged", "caught"]
_FIGURES = {"events", "labelled", "positives", "alert_rate"}
_DEPTH = 4

Content = dict[str, Any]


def wrong_field(content: Content) -> str | None:
    """The first that its readers could not use. The architecture checks itself."""
    checks: dict[str, Callable[[Any], object]] = {
        "layout": _is_layout,
        "mapping": _is_shallow_object,
        "threshold": _is_number,
        "threshold_rule": lambda rule: rule in _RULES,
        "threshold_target": lambda target: target is None or _is_number(target),
        "split": lambda split: _are_numbers(split) and len(split) == 3,
        "seed": _is_whole,
        "training": _is_shallow_object,
        "tuned_on": lambda part: isinstance(part, str),
        "tuned_until": lambda time: time is None or _is_whole(time),
        "metrics": lambda metrics: _is_metrics(metrics, content),
        # It becomes part of a file's name.
        "weights_checksum": lambda it: isinstance(it, str) and re.fullmatch("[0-9a-f]{64}", it),
        "curve": lambda curve: curve == {} or _is_curve(curve),
        "reference": lambda it: it == {} or _is_reference(it, content["layout"]),
    }
    wrong = (name for name, fits in checks.items() if name in content and not fits(content[name]))
    return next(wrong, None)


def _is_whole(value: Any) -> bool:
    return type(value) is int and abs(value) < 2**63


def _is_number(value: Any) -> bool:
    return type(value) is float or _is_whole(value)


def _are_numbers(values: Any) -> bool:
    return isinstance(values, list) and all(map(_is_number, values))


def _is_shallow_object(value: Any) -> bool:
    return isinstance(value, dict) and _is_shallow(value, _DEPTH)


def _is_shallow(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    members = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_is_shallow(member, depth - 1) for member in members)


def _is_layout(layout: Any) -> bool:
    if not isinstance(layout, dict):
        return False
    numeric, categorical, history = map(layout.get, ("numeric", "categorical", "history"))
    return (
        _are_names(numeric, MAX_NUMERIC)
        and _are_names(categorical, MAX_CATEGORICAL)
        and type(history) is int
        and 1 <= history <= MAX_HISTORY
        and (layout.get("expiry", 0) is None or _is_whole(layout.get("expiry")))
        and _is_whole(layout.get("repeat_window", 0))
    )


def _are_names(names: Any, most: int) -> bool:
    are_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return are_text and len(set(names)) == len(names) <= most


def _is_metrics(metrics: Any, content: Content) -> bool:
    """A model that was tuned has the figures that summaries and drift start from."""
    needed = _FIGURES if content.get("curve") or content.get("reference") else set()
    return isinstance(metrics, dict) and _are_numbers([*metrics.values()]) and needed <= {*metrics}


def _is_curve(curve: Any) -> bool:
    if not (_is_table(curve) and list(curve) == _CURVE):
        return False
    alerts = curve["alerts"]
    is_even = all(len(column) == len(alerts) for column in curve.values())
    counts = (count for name in _CURVE[1:] for count in curve[name])
    return bool(is_even and alerts and alerts[-1] > 0 and min(counts) >= 0)


def _is_reference(reference: Any, layout: Content) -> bool:
    if not (_is_table(reference) and "edges" in reference):
        return False
    edges, numbers = len(reference["edges"]), len(layout["numeric"])
    features = numbers + len(layout["categorical"])
    sizes = {"edges": edges, "scores": edges + 1, "lowest": numbers, "highest": numbers}
    sizes |= {"missing": features, "unseen": features}
    if "lacking" in reference:
        sizes["lacking"] = features
    return {name: len(column) for name, column in reference.items()} == sizes


def _is_table(table: Any) -> bool:
    return isinstance(table, dict) and all(map(_are_numbers, table.values()))
