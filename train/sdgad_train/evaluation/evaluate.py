"""All that `evaluate` can tell of a model, from one replay of a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.bundle.manifest import Manifest
from sdgad_core.decision import decide
from sdgad_core.scoring.scorer import Scorer
from sdgad_io.files.dataset import LoadedDataset
from sdgad_io.files.event_file import EventFile
from sdgad_io.progress import Progress
from sdgad_io.reason_sentences import reasons_for
from sdgad_schemas.messages.alerts import Reason
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_train.evaluation.backtest import Backtest, backtest, scorer_for, tested_labels
from sdgad_train.evaluation.baseline import BaselineComparison, compare
from sdgad_train.evaluation.breakdown import KindResult, break_down
from sdgad_train.evaluation.metrics import Evaluation, Labels, measure
from sdgad_train.evaluation.precision_recall import AlertCounts
from sdgad_train.evaluation.split import Split

TOP_ALERTS = 20  # that a report has room for


class TopAlert(NamedTuple):
    """An alert in the user's own words."""

    id: str
    src: str
    dst: str
    time: int  # microseconds since 1970
    score: float
    label: float  # 1, 0, or NaN for unknown
    reasons: Sequence[Reason]


@dataclass(frozen=True, kw_only=True)
class ReportData:
    """A model on a test part of at least one event. Any label may be unknown, even all."""

    manifest: Manifest
    times: NDArray[np.int64]  # [N], microseconds since 1970
    scores: NDArray[np.float64]  # [N]
    labels: NDArray[np.float32]  # [N]: 1, 0, or NaN for unknown
    alerts: Sequence[TopAlert]  # the TOP_ALERTS highest of the flagged events
    declined: int = 0  # payments in the whole file that were stopped, and have no label
    name: str = ""  # of the events' file

    @cached_property
    def classes(self) -> dict[str, NDArray[np.bool_]]:
        """Which events have each label, by the name that the page and its style sheet use."""
        labels = self.labels
        return {"anomalous": labels == 1, "normal": labels == 0, "unlabelled": np.isnan(labels)}

    @cached_property
    def counts(self) -> AlertCounts:
        """At the model's own threshold."""
        return AlertCounts.at(self.manifest.threshold, self.scores, self.labels)


class EvaluationResult(NamedTuple):
    evaluation: Evaluation
    comparison: BaselineComparison | None
    kinds: list[KindResult] | None
    report_data: ReportData  # with alerts only where the file has kept its text

    @property
    def warnings(self) -> list[str]:
        until, times = self.report_data.manifest.tuned_until, self.report_data.times
        if until is None or not (early := int((times < until).sum())):
            return []
        return [
            f"{early:,} of the test part's events are older than the newest that the model was "
            "tuned on. If it saw these events in training, the figures are too high."
        ]


def evaluate_model(
    data: LoadedDataset,
    mapping: InputMapping,
    bundle: Bundle,
    scoring: ScoringSettings,
    split: Split | None,
    progress: Progress,
) -> EvaluationResult:
    """The columns that the file has kept decide what is computed: `--baseline`, `--by` and text."""
    manifest, store = bundle.manifest, data.file.text_store
    threshold = manifest.threshold
    scorer = scorer_for(bundle, data.source.layout, scoring)
    labels = tested_labels(data.source, split or manifest.split)
    replayed = backtest(data.source, scorer, len(labels), TOP_ALERTS if store.text else 0, progress)
    scores, rows = replayed.scores, replayed.rows

    comparison = kinds = None
    if field := store.fields.get("--baseline"):
        comparison = compare(field, scores, store.extra("--baseline", rows), labels, threshold)
    if "--by" in store.fields:
        kinds = break_down(scores, labels, store.extra("--by", rows[labels == 1]), threshold)
    report_data = ReportData(
        manifest=manifest,
        times=replayed.times,
        scores=scores,
        labels=labels,
        alerts=_top_alerts(data.file, mapping, scorer, replayed, labels, threshold),
        declined=data.counts.declined if data.counts else 0,
        name=data.file.name,
    )
    return EvaluationResult(measure(scores, labels, threshold), comparison, kinds, report_data)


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
    rows = file.text_store.rows(batch.events, replayed.rows[places])
    reasons = reasons_for(scorer.explain(batch), rows, mapping, file.layout)
    facts = (column[places].tolist() for column in (replayed.times, replayed.scores, labels))
    return [
        TopAlert(event_id, src, dst, time, score, label, why)
        for event_id, (src, dst), time, score, label, why in zip(
            rows.ids, rows.endpoints, *facts, reasons, strict=True
        )
    ]
