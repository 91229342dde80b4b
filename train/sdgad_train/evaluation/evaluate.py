"""All that `evaluate` can tell of a model, from one replay of a file."""

from typing import NamedTuple

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.decision import decide
from sdgad_core.scoring.scorer import Scorer
from sdgad_io.files import EventFile
from sdgad_io.files.dataset import Labelled
from sdgad_io.progress import Progress
from sdgad_io.reasons import reasons_for
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_train.evaluation.backtest import Backtest, backtest, tested_labels
from sdgad_train.evaluation.baseline import BaselineComparison, compare
from sdgad_train.evaluation.breakdown import KindResult, break_down
from sdgad_train.evaluation.metrics import Evaluation, Labels, measure
from sdgad_train.evaluation.report_data import TOP_ALERTS, ReportData, TopAlert
from sdgad_train.evaluation.split import Split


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
    """The columns that the file has kept decide what is computed: `--baseline`, `--by` and text."""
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
    report_data = ReportData(
        manifest=manifest,
        times=replayed.times,
        scores=scores,
        labels=labels,
        alerts=_top_alerts(data.file, mapping, scorer, replayed, labels, threshold),
        declined=data.tally.declined if data.tally else 0,
        name=data.file.name,
    )
    return Assessment(measure(scores, labels, threshold), comparison, kinds, report_data)


def _top_alerts(
    file: EventFile,
    mapping: InputMapping,
    scorer: Scorer,
    replayed: Backtest,
    labels: Labels,
    threshold: float,
) -> list[TopAlert]:
    """`file` must have kept its text."""
    places = replayed.top[decide(replayed.scores[replayed.top], threshold)]
    if not len(places):
        return []
    batch = replayed.top_batch[: len(places)]
    rows = file.aside.rows(batch.events, replayed.rows[places])
    reasons = reasons_for(scorer.explain(batch), rows, mapping, file.layout)
    facts = (column[places].tolist() for column in (replayed.times, replayed.scores, labels))
    return [
        TopAlert(event_id, src, dst, time, score, label, why)
        for event_id, (src, dst), time, score, label, why in zip(
            rows.ids, rows.endpoints, *facts, reasons, strict=True
        )
    ]
