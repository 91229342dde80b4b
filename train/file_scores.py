"""Scores a whole file as the stream would. It loads none of the libraries that measure scores."""

import numpy as np
from numpy.typing import NDArray

from schemas.settings import ScoringSettings
from sdgad_core.bundle import Bundle
from sdgad_core.neighborhoods import MemoryGraph
from sdgad_core.scoring import Scorer
from sdgad_io.progress import Progress, silent
from sdgad_io.source import EventSource


def score_events(
    source: EventSource,
    bundle: Bundle,
    scoring: ScoringSettings,
    batch_size: int,
    progress: Progress = silent,
) -> NDArray[np.float64]:
    """Every event's score, in the file's own row order."""
    scorer = Scorer(bundle, source.layout, scoring.device, scoring.threads, scoring.half_precision)
    graph = MemoryGraph(source.layout)
    advance = progress("Scoring", len(source))
    scores = np.empty(len(source))
    for chunk in source.chunks(batch_size):
        scores[chunk.rows] = scorer.score(graph.observe(chunk.events))
        advance(len(chunk.events))
    return scores
