"""A model that is trained on simulated payments names the causes that the simulator plants."""

import pytest

from benchmarks.reasons.alerts import judged_alerts, simulated, trained
from benchmarks.reasons.hindsight import Hindsight
from benchmarks.reasons.planted_causes import claim
from sdgad_schemas.messages.alerts import Reason
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.synthetic import Kind


@pytest.fixture(scope="module")
def alerts():
    settings = TrainingSettings(split=(0.75, 0.25, 0), steps=300)
    bundle = trained(*simulated(30_000, rings=0, seed=0), settings)
    return judged_alerts(*simulated(30_000, rings=0, seed=1), bundle)


@pytest.mark.parametrize(
    ("scenario", "signature", "absent"),
    [
        (Kind.CARD_TESTING, "burst at src", "burst at dst"),
        (Kind.TAKEOVER, "burst at src", "burst at dst"),
        (Kind.FAN_IN, "burst at dst", "burst at src"),
    ],
    ids=["card_testing", "takeover", "fan_in"],
)
def test_reasons_name_the_planted_cause(alerts, scenario, signature, absent):
    told = alerts[alerts.scenario == scenario]
    assert len(told) >= 15
    assert told.claims.map(lambda claims: signature in claims).mean() > 0.8
    assert told.claims.map(lambda claims: absent in claims).mean() < 0.3
    assert told.cause.mean() > 0.8


def test_few_reasons_are_ordinary_and_few_true_alerts_have_none(alerts):
    assert alerts.ordinary.sum() < 0.2 * alerts.reasons.sum()
    assert (alerts.reasons[alerts.scenario != "honest"] == 0).mean() < 0.05


def reason(kind, field, value, usual=None, count=None):
    facts = {"value": value, "usual": usual, "count": count, "out_of": None}
    return Reason(kind=kind, field=field, score_drop=0.5, text="", **facts)


def test_the_benchmark_tells_a_claim_from_its_opposite():
    assert claim(reason("velocity", "src", 60.0, 3600.0)) == "burst at src"
    assert claim(reason("velocity", "src", 3600.0, 60.0)) == "lull at src"
    assert claim(reason("number", "amount", 2.0, 20.0)) == "small amount"
    assert claim(reason("counterparty", "dst", "a", count=1)) == "known payee"


def test_hindsight_finds_most_everyday_payments_ordinary_and_few_in_card_testing():
    payments, _ = simulated(5000, rings=0, seed=0)
    hindsight, burst = Hindsight(payments), reason("velocity", "src", 1.0, 2.0, count=2)

    def ordinary(kind):
        rows = payments.index[payments.kind == kind][:300]
        return sum(hindsight.is_ordinary(row, burst) for row in rows) / len(rows)

    assert ordinary(Kind.EVERYDAY) > 0.8
    assert ordinary(Kind.CARD_TESTING) < 0.5
