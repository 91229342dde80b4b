"""A model that is trained on simulated payments names the causes that the simulator plants."""

from collections import defaultdict

import numpy as np
import pytest

from schemas.mapping import InputMapping
from schemas.settings import ScoringSettings
from schemas.training import TrainingSettings
from sdgad_core.neighborhoods import MemoryGraph
from sdgad_core.scoring import Scorer
from sdgad_io.columns import layout_of, to_rows
from sdgad_io.reasons import reasons_for
from sdgad_io.source import ArraySource
from train.fitting import fit
from train.simulator import Kind, simulate_with_kinds

MAPPING = InputMapping(numeric={"amount": "amount"}, categorical={"category": "category"})
SCORING = ScoringSettings(device="cpu")
LAYOUT = layout_of(MAPPING, history=32)

PAYER_BURST, PAYEE_BURST = ("velocity", "src"), ("velocity", "dst")
NEW_PAYEE, AMOUNT = ("counterparty", "dst"), ("number", "amount")


def simulated(seed):
    columns = simulate_with_kinds(30_000, seed=seed).to_pydict()
    return to_rows(columns, MAPPING, LAYOUT, str)[0], columns["label"], columns["kind"]


@pytest.fixture(scope="module")
def named():
    """For each kind of payment, what the reasons of each of its alerts name, strongest first."""
    rows, labels, _ = simulated(seed=0)
    settings = TrainingSettings(split=(0.75, 0.25, 0), steps=300)
    bundle = fit(ArraySource(LAYOUT, rows.events, labels), MAPPING, settings, SCORING)

    rows, _, kinds = simulated(seed=1)
    scorer, batch = Scorer(bundle, LAYOUT), MemoryGraph(LAYOUT).observe(rows.events)
    flagged = np.flatnonzero(scorer.score(batch) >= bundle.manifest.threshold)
    reasons = reasons_for(scorer.explain(batch[flagged]), rows[flagged], MAPPING, LAYOUT)
    found = defaultdict(list)
    for row, why in zip(flagged, reasons, strict=True):
        found[kinds[row]].append([(reason.kind, reason.field) for reason in why])
    return found


@pytest.mark.parametrize(
    ("kind", "signature", "absent", "planted"),
    [
        (Kind.CARD_TESTING, PAYER_BURST, PAYEE_BURST, {PAYER_BURST, NEW_PAYEE, AMOUNT}),
        (Kind.TAKEOVER, PAYER_BURST, PAYEE_BURST, {PAYER_BURST, NEW_PAYEE, AMOUNT}),
        (Kind.FAN_IN, PAYEE_BURST, PAYER_BURST, {PAYEE_BURST, NEW_PAYEE, AMOUNT}),
    ],
    ids=["card_testing", "takeover", "fan_in"],
)
def test_reasons_name_the_planted_cause(named, kind, signature, absent, planted):
    alerts = named[kind]
    assert len(alerts) >= 15
    assert np.mean([signature in names for names in alerts]) > 0.8
    assert np.mean([absent in names for names in alerts]) < 0.3
    assert np.mean([not planted.isdisjoint(names[:1]) for names in alerts]) > 0.6
