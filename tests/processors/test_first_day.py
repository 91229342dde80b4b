"""Warming, a backlog without alerts, and models that change in mid-stream."""

import json
from random import Random

import pytest

from sdgad_io.kafka.records import Partition
from sdgad_io.values.parsing import iso_time
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings
from tests.processors.driver import Driver, fingerprint, payments


def scores_by_id(scores):
    return sorted((score["id"], score["score"]) for score in scores)


@pytest.mark.parametrize("batch_size", [1, 7, 2048])
def test_history_is_not_scored_and_what_follows_it_scores_as_in_the_file(batch_size):
    driver, records = Driver(inputs=2, batch_size=batch_size), payments(200, Random(0))
    driver.produce(*records[:100], b"junk", warm=True)
    driver.produce(*records[100:], partition=1)
    driver.run(1)
    live = [(id_, score) for id_, score in driver.backtest(records) if int(id_) >= 100]
    assert scores_by_id(driver.scores) == live
    assert sorted(a["id"] for a in driver.alerts) == [id_ for id_, score in live if score >= 0.9]
    assert [letter.value for letter in driver.dead_letters] == [b"junk"]


def test_the_warming_header_means_nothing_on_a_users_topic():
    driver, records = Driver(kafka=KafkaSettings(input_topics=("bank",))), payments(30, Random(0))
    driver.inputs.append(Partition("bank", 0))
    driver.produce(*records, warm=True, topic="bank")
    driver.run(0.5)
    driver.assert_equals_backtest(records)


@pytest.mark.parametrize("spell", [str, lambda seconds: iso_time(seconds * 10**6)])
def test_events_before_alert_after_are_scored_and_raise_no_alert(spell):
    records = payments(60, Random(0))
    driver = Driver(alert_after=spell(records[30]["time"]))
    driver.model = driver.model._replace(threshold=0.0)
    driver.produce(*records)
    driver.run(0.5)
    assert scores_by_id(driver.scores) == driver.backtest(records)
    assert all(score["flagged"] for score in driver.scores)
    assert sorted(int(alert["id"]) for alert in driver.alerts) == list(range(30, 60))


def test_an_unreadable_alert_after_is_named():
    with pytest.raises(UserError, match="--alert-after is neither ISO 8601 nor a number"):
        Driver(alert_after="yesterday").run(0.1)


def test_each_score_is_that_of_the_version_that_it_names_and_a_shadow_raises_no_alert():
    driver, records = Driver(batch_size=5), payments(150, Random(1))
    first = driver.model
    second = first._replace(version="v2", score=lambda batch: 1 - fingerprint(batch))
    turns = [(first, None), (first, second), (second, None)]
    for turn, (driver.model, driver.shadow) in enumerate(turns):
        driver.produce(*records[50 * turn : 50 * turn + 50])
        driver.run(0.3)

    driver.model = first
    v1 = dict(driver.backtest(records))
    expected = {i: ("v1", x) if int(i) < 100 else ("v2", 1 - x) for i, x in v1.items()}
    assert sorted((s["id"], (s["model"], s["score"])) for s in driver.scores) == sorted(
        expected.items()
    )
    flagged = [(id_, model) for id_, (model, score) in expected.items() if score >= 0.9]
    assert sorted((alert["id"], alert["model"]) for alert in driver.alerts) == sorted(flagged)
    shadow = [json.loads(r.value) for r in driver.kafka.records(driver.topics.shadow_scores)]
    assert scores_by_id(shadow) == [(i, 1 - x) for i, x in v1.items() if 50 <= int(i) < 100]
    assert {score["model"] for score in shadow} == {"v2"}
    assert any(score["flagged"] for score in shadow)
