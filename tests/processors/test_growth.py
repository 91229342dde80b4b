"""A site gains features and entities at one batch, and scores as if they had been missing."""

from dataclasses import replace
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec import structs

from sdgad_core.errors import ModelError
from sdgad_core.events.layout import DAY, Layout
from sdgad_core.state import MemoryGraph
from sdgad_io.site.definition import FieldMissing, check_model
from sdgad_io.values import json_records
from sdgad_io.values.columns import to_rows
from sdgad_processors.neighborhoods import seen_blocks
from sdgad_processors.runtime.config import WorkerConfig
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from tests.processors.driver import SEQUENCER, Driver, payment, payments
from tests.processors.neighborhoods.test_forgetting import START, feed_slowly, key, on_disk
from tests.processors.neighborhoods.test_repeats import (
    flagging_amounts_over_100,
    one_by_one,
    rooms,
    totals,
)
from tests.processors.sequencer.test_stored_settings import SHAPE, sequencer

FURTHER = MappingSettings(numeric=("tip",), categorical=("channel",), entities=("device",))


def digest(batch):
    """A stand-in for a model that every stored value moves, and no missing one."""

    def values(rows):
        numbers = np.nan_to_num(rows["numeric"].astype(np.float32) * 100).astype(int)
        return rows["id"] % 1009 + numbers.sum(axis=1) + (rows["categorical"] % 1013).sum(axis=1)

    contexts, sums = batch.contexts, np.cumsum([0, *values(batch.entries)])
    stop, size = contexts["stop"], contexts["size"]
    per_role = sums[stop] - sums[stop - size] + contexts["counts"][..., -1].astype(int) @ [13, 17]
    per_role += (batch.events["time"][:, None] - contexts["first_seen"]) % 1019
    per_role += np.nan_to_num(contexts["mean"] * 7.3).astype(int).sum(axis=2)
    per_role += contexts["reports"]["counts"][..., -1].astype(int) @ [101, 211]
    per_role += contexts["reports"]["marks"] % 997
    return (per_role @ 31 ** np.arange(stop.shape[1]) + values(batch.events)) % 1000 / 1000


def with_further(records, random):
    for record in records:
        record["tip"] = random.choice([None, 0.5, 2.25])
        record["channel"] = random.choice(["web", "till"])
        record["device"] = random.choice([None, "phone-1", "phone-2"])
    return records


def lacking(records):
    return [record | dict.fromkeys(("tip", "channel", "device")) for record in records]


def restart_sequencer(driver, mapping):
    others = {owner: at for owner, at in driver.running.items() if owner != SEQUENCER}
    driver.reconfigure(mapping=mapping)
    driver.running |= others


def site(**settings):
    driver = Driver(**{"checkpoint_interval_ms": 10, "batch_size": 16} | settings)
    driver.model = driver.model._replace(score=digest, score_unmonitored=digest)
    return driver


@pytest.mark.parametrize("behind", [None, "neighborhoods", "scorer"])
@pytest.mark.parametrize("restarted", [False, True])
def test_scores_equal_those_of_a_file_whose_earlier_rows_lack_the_fields(behind, restarted):
    driver, records = site(), with_further(payments(180, Random(0)), Random(1))
    for record in records[::7]:
        record["dst"] = None
    driver.produce(*records[:60])
    driver.run(0.1)
    driver.down = {(behind, 0)}
    driver.produce(*records[60:120])
    driver.run(0.1)
    restart_sequencer(driver, FURTHER)
    driver.produce(*records[120:])
    driver.run(0.1)
    if restarted:
        driver.running.clear()
        driver.tables.clear()
    driver.down = set()
    driver.run(0.1)
    known = lacking(records[:120]) + records[120:]
    driver.assert_equals_backtest(known)
    assert any(alert["features"].get("tip") for alert in driver.alerts)
    for alert in driver.alerts:
        for name in "category", "tip", "channel":
            assert alert["features"].get(name) == known[int(alert["id"])][name]


def test_a_model_that_was_loaded_for_the_later_layout_gets_earlier_batches_in_it():
    driver, records, batches = site(shape=(3, 1), batch_size=99), payments(30, Random(0)), []
    driver.turn(SEQUENCER)
    driver.turn(scorer := ("scorer", 0))
    driver.down = {scorer}
    driver.produce(*records)
    driver.run(0.1)
    restart_sequencer(driver, FURTHER)
    driver.turn(SEQUENCER)
    mapping, layout = driver.position.site.mapping, driver.position.site.layout
    driver.model = driver.model._replace(
        score=lambda batch: batches.append(batch) or digest(batch), widths=layout.widths
    )
    driver.turn(scorer)

    rows, _ = to_rows(json_records.to_columns(records, mapping.fields), mapping, layout, str)
    (found,), expected = batches, MemoryGraph(layout).observe(rows.events)
    assert found.events.tobytes() == expected.events.tobytes()
    for name in set(layout.context.names) - {"stop"}:
        np.testing.assert_array_equal(found.contexts[name], expected.contexts[name])


@rooms
@pytest.mark.parametrize("interval", [10, 60_000], ids=["committed", "uncommitted"])
def test_a_retry_of_a_payment_from_before_the_change_counts_once(room, interval):
    driver = site(history=2, checkpoint_interval_ms=interval, batch_size=99)
    driver.room = room
    records = payments(120, Random(0), accounts=3)
    with_further(records[60:], Random(1))
    driver.produce(*records[:60])
    driver.run(0.1)
    restart_sequencer(driver, FURTHER)
    driver.produce(*records[60:])
    driver.run(0.1)
    keys = [key for table in driver.tables.values() for key in table.values]
    assert any(key.startswith(seen_blocks.SPILLED) for key in keys) == (room < 1000)
    for _ in range(2):
        driver.produce(*records)
        driver.run(0.1)
        driver.assert_equals_backtest(records)
        driver.running.clear()
        driver.tables.clear()


def test_a_retry_that_brings_the_new_feature_is_scored_again_and_alerts_once():
    driver = flagging_amounts_over_100(site())
    one_by_one(driver, first := payment(1, START, amount=500, tip=1))
    restart_sequencer(driver, FURTHER)
    one_by_one(driver, first, first)
    assert sorted(score["repeat"] for score in driver.scores) == [False, True]
    assert (len(driver.alerts), totals(driver)["repeat"]) == (1, 1)


def test_records_from_before_the_change_expire():
    driver = site(shape=(1, 1), expire_after="5d", batch_size=99)
    records = [payment(n, START + n * 2000, f"visitor-{n}") for n in range(800)]
    feed_slowly(driver, records[:100])
    restart_sequencer(driver, FURTHER)
    feed_slowly(driver, records[100:])
    assert key("visitor-1") not in on_disk(driver)
    driver.assert_equals_backtest(records)


def model(history=8, **fields):
    mapping = InputMapping(**fields)
    names = map(tuple, (mapping.numeric, mapping.categorical))
    layout = Layout(*names, history, entities=tuple(mapping.entities))
    return SimpleNamespace(layout=layout, mapping=mapping.to_dict())


def test_names_are_only_ever_appended_and_leaving_a_flag_out_removes_nothing():
    first = sequencer(numeric="amount").site(None, SHAPE)
    grown = sequencer(1, numeric="fee,amount", entities="card=card.token").site(first, SHAPE)
    grown = sequencer(2, numeric="tip", entities="device").site(grown, SHAPE)
    assert grown.layout.numeric == ("amount", "fee", "tip")
    assert list(grown.mapping.entities.items()) == [("card", "card.token"), ("device", "device")]
    assert (grown.id, grown.first_layout) == (first.id, first.layout)
    assert sequencer(3).site(grown, SHAPE) == grown


def test_a_sequencers_model_adds_its_fields_and_moves_none(monkeypatch):
    first = sequencer(numeric="amount=sum").site(None, SHAPE)
    wider = model(numeric={"fee": "cost", "amount": "amt"}, entities={"device": "device"})
    monkeypatch.setattr(WorkerConfig, "manifest", wider)
    mapping = sequencer(1, entities="device=phone").site(first, SHAPE).mapping
    assert list(mapping.numeric.items()) == [("amount", "sum"), ("fee", "cost")]
    assert mapping.entities == {"device": "phone"}

    monkeypatch.setattr(WorkerConfig, "manifest", model(numeric={"fee": "fee"}, bipartite=True))
    with pytest.raises(ModelError, match="--bipartite"):
        sequencer(1).site(first, SHAPE)


def test_only_a_sequencer_adds_a_field():
    first, wider = sequencer(numeric="amount").site(None, SHAPE), sequencer(1, entities="device")
    assert wider.input_mapping(first) == first.mapping
    with pytest.raises(UserError, match="Start the sequencer once with --entities device,"):
        first.check(wider.mapping.resolve(first.mapping), first.history, SHAPE)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"categorical": "amount"}, "'amount' as numeric, not categorical"),
        ({"numeric": "fee,category"}, "'category' as categorical, not numeric"),
        ({"numeric": "fee", "bipartite": True}, "--bipartite False, not True"),
        ({"numeric": "fee", "history": 8}, "--history 32, not 8"),
    ],
)
def test_what_would_misread_the_state_is_refused(flags, words):
    first = sequencer(numeric="amount", categorical="category").site(None, SHAPE)
    with pytest.raises(UserError, match=words):
        sequencer(1, **flags).site(first, SHAPE)


def test_a_refusal_says_how_to_add_a_models_fields_only_where_that_would_help():
    stored = InputMapping(numeric={"amount": "amount"})
    fields = {"numeric": {"amount": "sum", "fee": "the fee"}, "entities": {"device": "device"}}
    with pytest.raises(FieldMissing, match="once with --numeric 'fee=the fee' --entities device,"):
        check_model(model(**fields), stored, history=8)
    for unfit in model(16, **fields), model(categorical={"amount": "amount"}):
        with pytest.raises(ModelError) as refusal:
            check_model(unfit, stored, history=8)
        assert "sequencer" not in str(refusal.value)


def test_the_label_delay_is_the_founding_bundles_until_it_is_changed_or_cleared(monkeypatch):
    bundle = model(label_delay="7d")
    first = replace(sequencer(), pushed=bundle).site(None, SHAPE)
    assert first.mapping.delay == sequencer(1).site(first, SHAPE).mapping.delay == 7 * DAY
    changed = sequencer(2, label_delay="1d").site(first, SHAPE)
    assert changed.mapping == structs.replace(first.mapping, label_delay="1d")
    cleared = sequencer(3, label_delay="").site(changed, SHAPE)
    monkeypatch.setattr(WorkerConfig, "manifest", bundle)
    assert sequencer(4).site(cleared, SHAPE).mapping.delay is None
