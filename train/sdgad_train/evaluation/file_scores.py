"""Scores a whole file as the stream would. It loads none of the libraries that measure scores."""

import numpy as np
from numpy.typing import NDArray

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.events.layout import Repeat
from sdgad_core.scoring.scorer import Scorer
from sdgad_io.datasets.repeats import find_repeats
from sdgad_io.datasets.replay import replay
from sdgad_io.datasets.source import EventSource
from sdgad_io.progress import Progress, silent
from sdgad_schemas.settings.scoring import ScoringSettings


def score_events(
    source: EventSource,
    bundle: Bundle,
    scoring: ScoringSettings,
    batch_size: int,
    progress: Progress = silent,
) -> NDArray[np.float64]:
    """Every row's score, in the file's own order. An unchanged repeat has its former copy's."""
    scorer = Scorer(bundle, source.layout, scoring.device, scoring.threads, scoring.half_precision)
    repeats = find_repeats(source)
    advance = progress("Scoring", len(source))
    scores, unchanged = np.empty(len(source)), np.empty(len(source), bool)
    for _, chunk, batch in replay(source, advance, size=batch_size, repeated=repeats.ids):
        scores[chunk.rows] = scorer.score(batch)
        unchanged[chunk.rows] = batch.repeats == Repeat.SAME
    copied = unchanged[repeats.rows]
    for row, previous in zip(repeats.rows[copied], repeats.previous_rows[copied], strict=True):
        scores[row] = scores[previous]  # in time order, since that may be a repeat too
    return scores
