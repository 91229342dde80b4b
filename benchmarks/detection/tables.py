"""Markdown tables of whatever has finished."""

import statistics
from collections.abc import Iterator, Sequence

from benchmarks.detection.runs import Figures, Result, Store
from benchmarks.detection.suites import Row, Table
from sdgad_train.synthetic.injection import TYPES

LEGEND = "Test figures ×100: mean ± standard deviation over seeds."

_METRICS = {"auroc": "AUROC", "ap": "AP", "f1": "F1"}
_TRIPLE = " / ".join(_METRICS.values())

Finished = list[tuple[str, Row, list[Result]]]


def render(table: Table, store: Store, sets: Sequence[str], steps: int | None) -> str:
    finished = [
        (data, row, results)
        for data in sets
        for row in table.rows
        if (results := store.results(data, row.variant.with_steps(steps)))
    ]
    blocks = [f"## {table.title}" + (f", {steps:,} steps" if steps else "")]
    blocks.append(_markdown(*_overall(table, finished)) if finished else "No results yet.")
    if table.by_type and (injected := [found for found in finished if found[2][0].by_type]):
        blocks += [f"By injected type, {_TRIPLE}:", _markdown(*_by_type(table, injected))]
    return "\n\n".join(blocks)


def _overall(table: Table, finished: Finished) -> Iterator[list[str]]:
    compared = any(row.reference for row in table.rows)
    reference = [f"{table.reference} {_TRIPLE}"] * compared
    rest = [f"Validation {_TRIPLE}", "Training"]
    blanked = any(row.variant.reports for row in table.rows)
    heads = [*_METRICS.values(), *["AP with no reports"] * blanked]
    yield ["Data", table.heading, "Seeds", *heads, *reference, *rest]
    for data, row, results in finished:
        test = [_spread([getattr(each.test, key) for each in results]) for key in _METRICS]
        without = [each.without_reports.ap for each in results if each.without_reports]
        test += [_spread(without) if without else ""] * blanked
        reference = [" / ".join(f"{value:g}" for value in row.reference.get(data, ()))] * compared
        rest = [_means([each.validation for each in results]), _training(results)]
        yield [data, row.label, str(len(results)), *test, *reference, *rest]


def _by_type(table: Table, finished: Finished) -> Iterator[list[str]]:
    yield ["Data", table.heading, *TYPES]
    for data, row, results in finished:
        yield [data, row.label, *(_means([r.by_type[name] for r in results]) for name in TYPES)]


def _spread(values: Sequence[float]) -> str:
    mean = f"{100 * statistics.mean(values):.1f}"
    return f"{mean} ± {100 * statistics.stdev(values):.1f}" if len(values) > 1 else mean


def _means(figures: Sequence[Figures]) -> str:
    means = (statistics.mean(getattr(each, key) for each in figures) for key in _METRICS)
    return " / ".join(f"{100 * mean:.1f}" for mean in means)


def _training(results: Sequence[Result]) -> str:
    """Times of different devices are never averaged together."""
    seconds: dict[str, list[float]] = {}
    for result in results:
        seconds.setdefault(result.device, []).append(result.training_seconds)
    return "; ".join(f"{statistics.mean(each):.0f} s, {name}" for name, each in seconds.items())


def _markdown(header: list[str], *rows: list[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
