"""Whatever is done to a frame, a position or a stored record, a stage takes it or says why not."""

from contextlib import suppress
from copy import deepcopy
from functools import cache
from random import Random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from processors import frames
from processors.frames import ContextsFrame, HalvesFrame
from processors.positions import Position, SequencerPosition
from schemas.errors import UserError
from sdgad_core.errors import ModelError
from sdgad_io.kafka import position_records
from sdgad_io.kafka.records import Partition
from tests.stream.driver import SEQUENCER, Driver, payments

NEIGHBORHOODS, SCORER = ("neighborhoods", 0), ("scorer", 0)

seeded = settings(max_examples=250, deadline=None, derandomize=True)
# Each puts some bytes, or none, in place of as many or of a few others.
edits = st.lists(
    st.tuples(st.floats(0, 1), st.binary(max_size=8), st.none() | st.integers(0, 9)),
    min_size=1,
    max_size=4,
)


def edited(value, changes):
    for place, new, gone in changes:
        at = int(place * len(value))
        value = value[:at] + new + value[at + (len(new) if gone is None else gone) :]
    return value


@cache
def _stopped_before(owner):
    driver = Driver(shape=(1, 1), checkpoint_interval_ms=10)
    driver.model = driver.model._replace(threshold=0)  # so that every event's text is opened
    records = payments(24, Random(0), accounts=3)
    driver.produce(*records[:18])
    driver.run(0.1)
    driver.down = {owner}
    driver.produce(*records[18:])
    driver.run(0.1)
    driver.running.clear()
    return driver


def stopped_before(owner):
    """A site in which this owner has one more batch to take."""
    return deepcopy(_stopped_before(owner))


def last_record(driver, topic):
    log = driver.kafka.logs[Partition(topic, 0)]
    return log, max(at for at, record in enumerate(log) if record)


def go_on(driver):
    driver.down = set()
    driver.run(0.02, tick=0.01)


@pytest.mark.parametrize(("owner", "kind"), [(NEIGHBORHOODS, HalvesFrame), (SCORER, ContextsFrame)])
@given(changes=edits, field=st.sampled_from([None, 1, 2, 3, 4, 5, 6]))
@seeded
def test_a_damaged_frame(owner, kind, changes, field):
    driver = stopped_before(owner)
    log, at = last_record(
        driver, driver.topics.contexts if owner == SCORER else driver.topics.frames
    )
    parts = msgspec.msgpack.decode(log[at].value[1:])
    if field and isinstance(parts[field], bytes):  # then the frame around it is sound
        parts[field] = edited(parts[field], changes)
        log[at] = log[at]._replace(value=frames.encode(kind(*parts)))
    else:
        log[at] = log[at]._replace(value=edited(log[at].value, changes))
    with suppress(UserError):
        go_on(driver)


@pytest.mark.filterwarnings("ignore:invalid value")  # the stand-in model meets NaN
@given(edits, st.integers(0, 3))
@seeded
def test_a_damaged_record_of_an_account(changes, which):
    driver = stopped_before(NEIGHBORHOODS)
    stored = driver.tables[0].values
    key = sorted(stored)[which]
    stored[key] = edited(stored[key], changes)
    with suppress(UserError, ModelError):
        go_on(driver)


@pytest.mark.parametrize("kind", [Position, SequencerPosition])
@given(changes=edits)
@seeded
def test_a_damaged_position(kind, changes):
    driver = _stopped_before(SEQUENCER)
    topics = driver.topics
    topic = topics.scorer_positions if kind is Position else topics.sequencer_positions
    with suppress(UserError):
        position_records.decode(edited(driver.kafka.records(topic)[-1].value, changes), kind)


def test_undamaged_the_same_sites_score_the_rest():
    for owner in NEIGHBORHOODS, SCORER:
        driver = stopped_before(owner)
        assert len(driver.alerts) == 18
        go_on(driver)
        assert len(driver.alerts) == 24


def test_a_context_that_points_outside_its_frame_and_a_new_kind_of_event_are_refused():
    driver = _stopped_before(SCORER)
    layout, value = (
        driver.position.site.layout,
        driver.kafka.records(driver.topics.contexts)[-1].value,
    )
    frame = frames.decode(value, ContextsFrame, layout)
    for change, message in (
        ({"entries": frame.entries[: -layout.entry.itemsize]}, "do not fit"),
        ({"kinds": b"\7" * len(frame.kinds)}, "kind 7, which needs a newer version"),
    ):
        with pytest.raises(UserError, match=message):
            frames.decode(
                frames.encode(msgspec.structs.replace(frame, **change)), ContextsFrame, layout
            )


def test_damaged_passthrough_fields_are_refused():
    driver = stopped_before(SCORER)
    log, at = last_record(driver, driver.topics.contexts)
    log[at] = log[at]._replace(value=log[at].value.replace(b'{"note"', b'{ note"'))
    with pytest.raises(UserError, match="A frame's events are damaged"):
        go_on(driver)
