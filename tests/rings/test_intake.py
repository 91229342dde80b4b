"""What the ring service keeps on its disk."""

import json
import operator
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from processors.rings.intake import Intake
from schemas.inputs import InputSettings
from schemas.mapping import InputMapping
from schemas.settings import KafkaSettings
from sdgad_core.layout import SECOND
from sdgad_io.archive.store import Archive
from sdgad_io.kafka.records import Stored
from tests.rings.graphs import START

TOPIC = "sdgad.interactions"


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path, InputMapping())


def catch_up(archive, times, end=None):
    """A fetch brings all that the topic has by then, which may be past `end`."""
    values = [json.dumps({"src": "a", "dst": "b", "time": time}).encode() for time in times]
    log = [Stored(offset, None, value, 0) for offset, value in enumerate(values)]
    cluster = SimpleNamespace(
        settings=KafkaSettings(),
        partition_counts=lambda: {TOPIC: 1},
        topic_ids=lambda names: {TOPIC: "id"},
        stable_ends=lambda partitions: dict.fromkeys(partitions, end or len(log)),
        start=lambda partition: 0,
        read=lambda partition, start, end: [log[start:]],
    )
    Intake(cluster, archive, InputSettings(), operator.call).catch_up()
    return [at for part in archive.scan("interactions") for at in part["offset"].to_pylist()]


def test_no_partition_is_read_past_the_moment_at_which_all_were_measured(archive):
    times = range(START, START + 10)
    assert catch_up(archive, times, end=6) == list(range(6))
    assert catch_up(archive, times) == list(range(10))


def test_a_sweep_drops_every_event_before_its_window(archive):
    catch_up(archive, times := range(START, START + 10))
    archive.note_sweep((START + 8) * SECOND, keep_from=(START + 4) * SECOND)
    assert catch_up(archive, times) == list(range(4, 10))


def test_late_and_bad_records_are_counted(archive):
    def counts():
        names = "sdgad_rings_events_late_total", "sdgad_rings_records_bad_total"
        return list(map(REGISTRY.get_sample_value, names))

    late, bad = counts()
    archive.note_sweep(START * SECOND, keep_from=0)
    catch_up(archive, [START - 2, START - 1, START, "soon"])
    assert counts() == [late + 2, bad + 1]
