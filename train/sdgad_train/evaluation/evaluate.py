"""All that `evaluate` can tell of a model, from one replay of a file."""

from typing import NamedTuple

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.scoring.scorer import Scorer
from sdgad_io.files.dataset import Labelled
from sdgad_io.progress import Progress
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_train.evaluation.backtest import backtest, tested_labels
from sdgad_train.evaluation.baseline import BaselineComparison, compare
from sdgad_train.evaluation.breakdown import KindResult, break_down
from sdgad_train.evaluation.metrics import Evaluation, measure
from sdgad_train.evaluation.report_data import TOP_ALERTS, ReportData
from sdgad_train.evaluation.split import Split
from sdgad_train.evaluation.top_alerts import top_findings


class Assessment(NamedTuple):
    evaluation: Evaluation
    comparison: BaselineComparison | None
    kinds: list[KindResult] | None
    trial: ReportData  # with alerts only where the file has kept its text

    @property
    def doubts(self) -> list[str]:
        until, times = self.trial.manifest.tuned_until, self.trial.times
        if until is None or not (early := int((times < until).sum())):
            return []
        return [
            f"{early:,} of the test part's events are older than the newest that the model was "
            "tuned on. If it saw these events in training, the figures are too high."
        ]


def assess(
    data: Labelled,
    mapping: InputMapping,
    bundle: Bundle,
    scoring: ScoringSettings,
    split: Split | None,
    progress: Progress,
) -> Assessment:
    """What the file has kept aside decides what is told: `--baseline`, `--by` and text."""
    manifest, aside = bundle.manifest, data.file.aside
    threshold = manifest.threshold
    scorer = Scorer(
        bundle, data.source.layout, scoring.device, scoring.threads, scoring.half_precision
    )
    labels = tested_labels(data.source, split or manifest.split)
    replayed = backtest(data.source, scorer, len(labels), TOP_ALERTS if aside.text else 0, progress)
    scores, rows = replayed.scores, replayed.rows

    comparison = kinds = None
    if field := aside.fields.get("--baseline"):
        comparison = compare(field, scores, aside.extra("--baseline", rows), labels, threshold)
    if "--by" in aside.fields:
        kinds = break_down(scores, labels, aside.extra("--by", rows[labels == 1]), threshold)
    trial = ReportData(
        manifest=manifest,
        times=replayed.times,
        scores=scores,
        labels=labels,
        alerts=top_findings(data.file, mapping, scorer, replayed, labels, threshold),
        declined=data.tally.declined if data.tally else 0,
        name=data.file.name,
    )
    return Assessment(measure(scores, labels, threshold), comparison, kinds, trial)
