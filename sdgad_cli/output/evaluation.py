"""What `evaluate` prints, as text or as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from sdgad_cli.output.text import printable
from sdgad_io.datasets.label_join import LabelCounts
from sdgad_train.evaluation.baseline import BaselineComparison
from sdgad_train.evaluation.breakdown import KindResult
from sdgad_train.evaluation.evaluate import EvaluationResult
from sdgad_train.evaluation.summary import figure_lines

_SHOWN_KINDS = 30
_SHOWN_CHARACTERS = 40


def as_object(found: EvaluationResult, counts: LabelCounts | None) -> dict[str, Any]:
    result = asdict(found.evaluation)
    if counts:
        result["labels"] = asdict(counts)
    if found.comparison:
        result["baseline"] = asdict(found.comparison)
    if found.kinds:
        result["by"] = list(map(asdict, found.kinds))
    return result


def as_lines(found: EvaluationResult, by: str | None) -> Iterator[str]:
    evaluation = found.evaluation
    yield from figure_lines("test", asdict(evaluation))
    if unknown := evaluation.events - evaluation.labelled:
        yield (
            f"The {unknown:,} without a label count only toward the alert rate. Where fraud gets "
            "its label sooner than the rest, AP, F1 and precision are too high."
        )
    if found.comparison:
        yield from ("", *_comparison_lines(found.comparison))
    if found.kinds:
        yield from ("", *_kind_lines(by or "", found.kinds))


def _comparison_lines(found: BaselineComparison) -> Iterator[str]:
    field, width = found.field, max(len(found.field), 8) + 2
    yield f"Beside {field}, on the same {found.events:,} events:"
    yield f"  {'':<11}{'Model':>8}{field:>{width}}"
    yield f"  {'AUROC':<11}{found.model_auroc:>8.2%}{found.auroc:>{width}.2%}"
    yield f"  {'AP':<11}{found.model_ap:>8.2%}{found.ap:>{width}.2%}"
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
