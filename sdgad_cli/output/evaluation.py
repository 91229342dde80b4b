"""What `evaluate` prints, as text or as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from sdgad_cli.output.policy_backtest import policy_lines, policy_object
from sdgad_cli.output.text import printable
from sdgad_io.datasets.label_join import LabelCounts
from sdgad_train.evaluation.baseline import BaselineComparison
from sdgad_train.evaluation.breakdown import KindResult
from sdgad_train.evaluation.evaluate import EvaluationResult, ReportData
from sdgad_train.evaluation.payer_precision import TOP_PAYERS
from sdgad_train.evaluation.summary import figure_lines

_TOP = f"Top {TOP_PAYERS}"
_SHOWN_KINDS = 30
_SHOWN_CHARACTERS = 40


def as_object(found: EvaluationResult, counts: LabelCounts | None) -> dict[str, Any]:
    data = found.report_data
    result = asdict(found.evaluation) | {
        "payer_precision_at_100": data.payer_precision,
        "best_payer_precision_at_100": data.payer_days.best_precision(),
        "days": data.payer_days.days,
    }
    if data.reports is not None:
        result["reports"] = data.reports
    if found.without_reports and data.without_reports:
        result["without_reports"] = asdict(found.without_reports) | {
            "payer_precision_at_100": data.without_reports.payer_precision
        }
    if counts:
        result["labels"] = asdict(counts)
    if data.comparison:
        result["baseline"] = asdict(data.comparison)
    if found.kinds:
        result["by"] = list(map(asdict, found.kinds))
    if data.policy:
        result["policy"] = policy_object(data.policy)
    return result


def as_lines(found: EvaluationResult, by: str | None) -> Iterator[str]:
    evaluation, data = found.evaluation, found.report_data
    without = asdict(found.without_reports) if found.without_reports else None
    yield from figure_lines("test", asdict(evaluation), without_reports=without)
    if unknown := evaluation.events - evaluation.labelled:
        yield (
            f"The {unknown:,} without a label count only toward the alert rate. Where fraud gets "
            "its label sooner than the rest, AP, F1 and precision are too high."
        )
    yield from ("", *_payer_lines(data))
    if data.comparison:
        yield from ("", *_comparison_lines(data.comparison))
    if found.kinds:
        yield from ("", *_kind_lines(by or "", found.kinds))
    if data.policy:
        yield from ("", *policy_lines(data.policy))


def _payer_lines(data: ReportData) -> Iterator[str]:
    days = data.payer_days.days
    yield (
        f"Precision among the {TOP_PAYERS} riskiest payers of each day, "
        f"over {days:,} day{'s' * (days > 1)}:"
    )
    beside = f"{data.without_reports.payer_precision:>10.2%}" if data.without_reports else ""
    if beside:
        yield f"{'With reports':>21}{'Without':>10}"
    yield f"  {_TOP:<11}{data.payer_precision:>8.2%}{beside}"
    yield f"  {'At best':<11}{data.payer_days.best_precision():>8.2%}"
    if data.classes["unlabelled"].any():
        yield "Here a payer without a label takes a place, and counts as honest."


def _comparison_lines(found: BaselineComparison) -> Iterator[str]:
    field, width = found.field, max(len(found.field), 8) + 2
    yield f"Beside {field}, on the same {found.events:,} events:"
    yield f"  {'':<11}{'Model':>8}{field:>{width}}"
    yield f"  {'AUROC':<11}{found.model_auroc:>8.2%}{found.auroc:>{width}.2%}"
    yield f"  {'AP':<11}{found.model_ap:>8.2%}{found.ap:>{width}.2%}"
    ours, theirs = found.model_payer_precision_at_100, found.payer_precision_at_100
    yield f"  {_TOP:<11}{ours:>8.2%}{theirs:>{width}.2%}"
    yield f"With {found.alerts:,} alerts each, the {found.positives:,} anomalies are found by:"
    counts = {
        "both": found.both,
        "only the model": found.only_model,
        f"only {field}": found.only_baseline,
        "neither": found.neither,
    }
    names = max(map(len, counts))
    for name, count in counts.items():
        yield f"  {name:<{names}}{count:>10,.{1 if found.tied else 0}f}"
    if found.tied:
        yield f"{found.tied:,} events tie at the cut of {field}, and share its last alerts equally."
    if found.missing:
        yield (
            f"{found.missing:,} events have no {field}, {found.missing_positives:,} of them "
            "anomalies. They count for neither side."
        )
    if found.auroc < 0.5:
        yield f"A higher {field} is taken to be riskier. If it means safer, negate it."


def _kind_lines(field: str, kinds: list[KindResult]) -> Iterator[str]:
    names = [
        printable(kind.value[:_SHOWN_CHARACTERS]) or "(empty)" for kind in kinds[:_SHOWN_KINDS]
    ]
    width = max(map(len, [field, *names]))
    yield "Each kind of anomaly against all normal events:"
    yield f"  {field:<{width}}{'Anomalies':>11}{'AUROC':>9}{'AP':>9}{'F1':>9}{'Recall':>9}"
    for name, kind in zip(names, kinds, strict=False):
        shares = "".join(f"{share:>9.2%}" for share in (kind.auroc, kind.ap, kind.f1, kind.recall))
        yield f"  {name:<{width}}{kind.positives:>11,}{shares}"
    if len(kinds) > len(names):
        yield f"  and {len(kinds) - len(names):,} rarer ones, which --json lists."
