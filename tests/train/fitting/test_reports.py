"""Training with reports: it gains from them, works without them, and drops them where they fail."""

import numpy as np

from sdgad_core.events.layout import DAY, Layout
from sdgad_core.scoring.scorer import Scorer
from sdgad_io.datasets.replay import replay
from sdgad_io.datasets.reports import Reported, find_reports
from sdgad_io.datasets.source import ArraySource
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.evaluation.metrics import ranking_quality
from sdgad_train.evaluation.summary import training_lines
from sdgad_train.fitting.fit import fit

LAYOUT, SIZE = Layout(("amount",), (), history=16), 6000
TEST = slice(4800, None)


def shops(seed=0):
    """Large payments are fraud, and so are all at a shop for ten days, which look ordinary."""
    random = np.random.default_rng(seed)
    events = np.zeros(SIZE, LAYOUT.event)
    events["id"], events["time"] = np.arange(SIZE), np.sort(random.integers(100 * DAY, size=SIZE))
    events["src"], events["dst"] = (
        random.integers(200, size=SIZE),
        200 + random.integers(60, size=SIZE),
    )
    large = random.random(SIZE) < 0.04
    events["numeric"][:, 0] = random.lognormal(3 + 3 * large, 0.5)
    since = events["time"] - random.integers(100 * DAY, size=260)[events["dst"]]
    return events, large, (since > 0) & (since < 10 * DAY)


def reported(events, labels, fed_back=None):
    told = ArraySource(LAYOUT, events, labels if fed_back is None else fed_back)
    return Reported(ArraySource(LAYOUT, events, labels), find_reports(told, DAY).reports)


def trained(source, steps=150):
    settings = TrainingSettings(split=(0.6, 0.2, 0.2), steps=steps)
    return fit(source, InputMapping(), settings, ScoringSettings(device="cpu"))


def test_a_model_finds_what_only_reports_show_and_the_rest_when_they_stop():
    events, large, compromised = shops()
    source = reported(events, large | compromised)
    bundle = trained(source)
    notes = bundle.manifest.training["reports"]
    known = ((large | compromised) & (events["time"] + DAY < events["time"][TEST.start - 1])).sum()
    assert notes == {"known": known, "tried": True, "used": True, "delay": DAY}

    scorer, batch = Scorer(bundle, LAYOUT), next(replay(source)).batch[TEST]
    _, with_reports = ranking_quality(scorer.score(batch), (large | compromised)[TEST])
    without = scorer.score(batch.without_reports())
    assert with_reports > ranking_quality(without, (large | compromised)[TEST])[1] + 0.25
    assert ranking_quality(without, large[TEST])[1] > 0.9


def test_validation_drops_reports_that_mislead():
    """They are true in the training part, and of other shops afterwards."""
    events, large, compromised = shops()
    labels, later = large | compromised, np.arange(SIZE) >= 3400
    source = reported(events, np.where(later, large, labels), np.where(later, ~large, labels))
    bundle = trained(source)
    assert bundle.manifest.training["reports"]["used"] is False
    assert not Scorer(bundle, LAYOUT).reads_reports


def test_training_says_when_reports_were_too_few_to_try():
    events, large, _ = shops()
    first = np.arange(SIZE) == 4000
    manifest = trained(reported(events, large, first), steps=2).manifest
    assert "too few or too late" in " ".join(training_lines(manifest, TrainingSettings()))


def test_reports_of_the_test_part_change_nothing():
    events, large, compromised = shops()
    labels = large | compromised
    others = labels.copy()
    others[TEST] = ~labels[TEST]
    one, other = (trained(reported(events, each), steps=2) for each in (labels, others))
    assert one.manifest.version == other.manifest.version
