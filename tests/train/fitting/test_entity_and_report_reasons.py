"""A model that learns from reports and a shared device names them, with numbers that are true."""

import numpy as np
import pandas as pd
import pytest

from sdgad_core.decision import is_flagged
from sdgad_core.scoring.scorer import Scorer
from sdgad_io.datasets.replay import replay
from sdgad_io.datasets.reports import Reported, find_reports
from sdgad_io.datasets.source import ArraySource
from sdgad_io.reason_sentences import reasons_for
from sdgad_io.values.columns import layout_of, to_rows
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.fitting.fit import fit

DAY, DAYS, EVENTS = 86_400, 80, 12_000
TRAINED = InputMapping(dst="terminal", entities={"device": "device"}, label_delay="1d")
STORED = TRAINED.over(InputMapping(entities={"ip": "ip"}))


def payments(seed):
    """A fraud is at the terminal that is compromised for five days, or on the day's emulator."""
    random = np.random.default_rng(seed)
    time = np.sort(random.choice(DAYS * DAY, EVENTS, replace=False))
    payers, terminals = random.integers(0, 300, EVENTS), random.integers(0, 40, EVENTS)
    cash, farm = random.random(EVENTS) < 0.05, random.random(EVENTS) < 0.06
    skimmed = (terminals == random.permutation(40)[time // (5 * DAY)]) & ~cash
    columns = {
        "id": np.arange(EVENTS),
        "time": time,
        "src": [f"payer-{n}" for n in payers],
        "terminal": np.where(cash, "", [f"terminal-{n}" for n in terminals]),
        "device": [f"serial-{n:05}" for n in np.where(farm, 1000 + time // DAY, payers)],
        "ip": "10.0.0.1",
    }
    return pd.DataFrame(columns | {"farm": farm, "skimmed": skimmed, "label": farm | skimmed})


def source_of(frame, mapping):
    layout = layout_of(mapping, history=16)
    rows = to_rows(frame.to_dict("list"), mapping, layout, str)[0]
    source = ArraySource(layout, rows.events, frame.label)
    return rows, Reported(source, find_reports(source, mapping.delay).reports)


@pytest.fixture(scope="module")
def explained():
    settings = TrainingSettings(split=(0.75, 0.25, 0), steps=200)
    bundle = fit(
        source_of(payments(0), TRAINED)[1], TRAINED, settings, ScoringSettings(device="cpu")
    )
    frame = payments(1)
    rows, source = source_of(frame, STORED)
    scorer, (replayed,) = Scorer(bundle, source.layout), replay(source)
    flagged = np.flatnonzero(is_flagged(scorer.score(replayed.batch), bundle.manifest.threshold))
    why = reasons_for(scorer.explain(replayed.batch[flagged]), rows[flagged], STORED, source.layout)
    return frame, frame.iloc[flagged].assign(reasons=why)


def test_the_first_reason_names_what_was_planted(explained):
    _, alerts = explained
    first = alerts.reasons.map(lambda why: why and (why[0].kind, why[0].field))
    farm, skimmed = first[alerts.farm & ~alerts.skimmed], first[alerts.skimmed & ~alerts.farm]
    assert min(len(farm), len(skimmed)) > 100
    assert (farm == ("shared_entity", "device")).mean() > 0.6
    assert farm.isin([("shared_entity", "device"), ("new_entity", "device")]).mean() > 0.9
    assert (skimmed == ("reports", "terminal")).mean() > 0.9


def test_every_count_is_that_of_the_file(explained):
    frame, alerts = explained
    checked = 0
    for alert in alerts[::3].itertuples():
        for reason in alert.reasons:
            assert "serial" not in reason.text
            assert reason.field != "ip"
            assert alert.terminal or reason.field != "terminal" or reason.kind == "no_payee"
            if reason.kind not in ("reports", "shared_entity"):
                continue
            own = frame[frame[reason.field] == getattr(alert, reason.field)]
            ages = alert.time - own.time - DAY * (reason.kind == "reports")
            own = own[(ages > 0) & (ages <= (reason.period or np.inf))]
            found = own.label.sum() if reason.kind == "reports" else own.src.nunique()
            assert reason.count <= found if reason.at_least else reason.count == found
            checked += 1
    assert checked > 200
