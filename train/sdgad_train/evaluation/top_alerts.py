"""A replay's highest alerts, in the user's own words and with their reasons."""

from sdgad_core.decision import decide
from sdgad_core.scoring.scorer import Scorer
from sdgad_io.files import EventFile
from sdgad_io.reasons import reasons_for
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_train.evaluation.backtest import Backtest
from sdgad_train.evaluation.metrics import Labels
from sdgad_train.evaluation.report_data import TopAlert


def top_findings(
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
    return [
        TopAlert(
            id=event_id,
            src=src,
            dst=dst,
            time=int(replayed.times[place]),
            score=float(replayed.scores[place]),
            label=float(labels[place]),
            reasons=why,
        )
        for place, event_id, (src, dst), why in zip(
            places, rows.ids, rows.endpoints, reasons, strict=True
        )
    ]
