"""Reasons on their way from the model to the alerts topic and the terminal."""

import json
from random import Random

import jsonschema
from msgspec.structs import replace

from sdgad_cli.output.alert_table import AlertTable, decode_alert
from sdgad_core.reasons import Explainer
from sdgad_schemas.messages.json_schema import json_schemas
from sdgad_schemas.settings.mapping import MappingSettings
from tests.core.reasons.toy_models import population_stats
from tests.processors.driver import NOW, Driver, payment, payments

EXPLAINER = Explainer(4, population_stats(usual=5))


def by_amount(batch):
    return batch.events["numeric"][:, 0] / (batch.events["numeric"][:, 0] + 10)


def serve(driver, records):
    """Flags amounts from 90, and returns how many events each call explained."""
    sizes = []

    def explain(batch):
        sizes.append(len(batch))
        return EXPLAINER.explain(batch, by_amount)

    driver.model = driver.model._replace(threshold=0.9, score=by_amount, explain=explain)
    driver.produce(*records)
    driver.run(0.5)
    return sizes


def test_an_alert_has_reasons_in_the_users_names_that_fit_the_schema():
    driver = Driver()
    driver.reconfigure(mapping=MappingSettings(src="card", numeric=("sum",), categorical=("mcc",)))
    serve(
        driver,
        [payment(n, NOW - 86_400 + n, card="c", sum=sum) for n, sum in enumerate([10, 10, 990])],
    )
    (alert,) = driver.alerts
    assert alert["reasons"] == [
        {
            "kind": "number",
            "field": "sum",
            "value": 990,
            "usual": 10,
            "count": None,
            "out_of": None,
            "period": None,
            "at_least": False,
            "unusual_for": "src",
            "expected": 10,
            "score_drop": 0.49,
            "text": "sum is 990; this card's usual is 10",
        }
    ]
    validator = jsonschema.Draft202012Validator(json_schemas()["alerts"])
    assert validator.is_valid(alert)
    assert not validator.is_valid(alert | {"reasons": [{"kind": "number"}]})


def test_an_alert_has_no_payee_where_there_is_none_and_only_the_ends_of_its_entities():
    driver = Driver()
    driver.reconfigure(mapping=replace(driver.config.mapping, entities=("pan", "ip", "sim")))
    serve(driver, [payment(1, NOW, dst=None, amount=100, pan="4111222233334444", sim="s7")])
    (alert,) = driver.alerts
    assert (alert["dst"], alert["entities"]) == (None, {"pan": "4444", "ip": None, "sim": "s7"})
    assert "34444" not in json.dumps(alert)
    jsonschema.validate(alert, json_schemas()["alerts"])


def test_each_alert_gets_its_own_reasons_however_events_are_batched():
    whole, pieces = Driver(shape=(1, 1)), Driver(shape=(4, 3), batch_size=7)
    records = payments(200, Random(0))
    sizes, _ = serve(whole, records), serve(pieces, records)
    assert sum(sizes) == sum(record["amount"] >= 90 for record in records)
    found, again = ({a["id"]: a["reasons"] for a in d.alerts} for d in (whole, pieces))
    assert found == again
    explained = [alert for alert in pieces.alerts if alert["reasons"]]
    assert len(explained) > 15
    assert all(a["reasons"][0]["value"] == a["features"]["amount"] for a in explained)


def test_a_batch_without_alerts_is_not_explained():
    driver = Driver()
    assert serve(driver, [payment(n, NOW - 86_400 + n) for n in range(5)]) == []
    assert len(driver.scores) == 5


def test_the_table_shows_each_reason_on_a_line_of_plain_text(capsys):
    driver = Driver()
    serve(driver, [payment(1, NOW, amount=100)])
    (alert,) = driver.alerts
    alert["reasons"].append(alert["reasons"][0] | {"text": "category is \x1b[2J\nx"})
    capsys.readouterr()
    AlertTable().show(decode_alert(json.dumps(alert).encode()))
    assert [line.strip() for line in capsys.readouterr().out.splitlines()[2:]] == [
        "- amount is 100; everyone's usual is 5",
        "- category is \\x1b[2J\\nx",
    ]
