"""Trains on one simulation, and explains the alerts of another."""

import numpy as np
import pandas as pd

from benchmarks.reasons.hindsight import Hindsight
from benchmarks.reasons.planted_causes import PATTERNS, PER_PAYMENT, claim
from sdgad_core.bundle.bundle import Bundle
from sdgad_core.decision import is_flagged
from sdgad_core.scoring.scorer import Scorer
from sdgad_core.state import MemoryGraph
from sdgad_io.datasets.source import ArraySource
from sdgad_io.reason_sentences import reasons_for
from sdgad_io.values.columns import layout_of, to_rows
from sdgad_io.values.rows import Rows
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.fitting.fit import fit
from sdgad_train.synthetic import simulate_with_kinds

MAPPING = InputMapping(numeric={"amount": "amount"}, categorical={"category": "category"})
LAYOUT = layout_of(MAPPING, history=32)


def simulated(events: int, rings: int, seed: int) -> tuple[pd.DataFrame, Rows]:
    columns = simulate_with_kinds(events, seed=seed, rings=rings).to_pydict()
    return pd.DataFrame(columns), to_rows(columns, MAPPING, LAYOUT, str)[0]


def trained(payments: pd.DataFrame, rows: Rows, settings: TrainingSettings) -> Bundle:
    source = ArraySource(LAYOUT, rows.events, payments.label.to_numpy())
    return fit(source, MAPPING, settings, ScoringSettings(device="cpu"))


def judged_alerts(payments: pd.DataFrame, rows: Rows, bundle: Bundle) -> pd.DataFrame:
    """A row for each alert. One without a reason names nothing."""
    scorer, batch = Scorer(bundle, LAYOUT), MemoryGraph(LAYOUT).observe(rows.events)
    flagged = np.flatnonzero(is_flagged(scorer.score(batch), bundle.manifest.threshold))
    reasons = reasons_for(scorer.explain(batch[flagged]), rows[flagged], MAPPING, LAYOUT)
    hindsight, alerts = Hindsight(payments), []
    for row, scenario, why in zip(flagged, payments.kind[flagged], reasons, strict=True):
        claims = [claim(reason) for reason in why]
        pattern = not PATTERNS.get(scenario, set()).isdisjoint(claims[:1])
        alerts.append(
            {
                "scenario": scenario if scenario in PATTERNS else "honest",
                "claims": claims,
                "pattern": pattern,
                "cause": pattern or not PER_PAYMENT.get(scenario, set()).isdisjoint(claims[:1]),
                "reasons": len(why),
                "ordinary": sum(hindsight.is_ordinary(row, reason) for reason in why),
            }
        )
    return pd.DataFrame(alerts)
