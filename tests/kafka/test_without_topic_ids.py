"""A broker that gives every topic the id zero, and later gains real ones."""

import json
from collections import defaultdict
from types import SimpleNamespace

import pytest
from confluent_kafka import Uuid
from confluent_kafka.admin import AdminClient

from sdgad_io.kafka.cluster import NO_TOPIC_ID
from sdgad_io.topics.creation import create_topics
from tests.io.archive.driver import as_format_1
from tests.kafka.harness.commands import command
from tests.kafka.harness.site import wait_until
from tests.kafka.test_archiving import archived, event
from tests.kafka.test_dead_letters import post_events, resubmitted


@pytest.fixture
def blank_ids():
    """Undoing it gives the broker its ids."""
    describe = AdminClient.describe_topics
    blank = SimpleNamespace(result=lambda: SimpleNamespace(topic_id=Uuid(0, 0)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            AdminClient, "describe_topics", lambda *a, **k: dict.fromkeys(describe(*a, **k), blank)
        )
        yield patch


def test_the_trainer_and_the_ring_service_lose_and_double_nothing(site, tmp_path, blank_ids):
    (theirs,), ours, labels = site.add_inputs(1), site.topics.interactions, site.topics.labels
    trainer, rings = (tmp_path / f"{site.prefix}-{name}" for name in ("archive", "rings"))
    assert site.cluster.topic_ids([ours]) == {}

    def send(turn):
        site.send(ours, (event(100 * turn + n) for n in range(10)))
        site.send(theirs, [event(100 * turn + 10)])
        site.send(labels, [{"id": f"e{100 * turn}", "label": 1}, b"junk"])

    def check(turns, *flags):
        command(site, "trainer", "--once", "--src", "src", "--data-dir", tmp_path, *flags)
        command(site, "rings", "--once", "--src", "src", "--data-dir", tmp_path)
        ids = sorted(f"e{100 * turn + n}" for turn in range(turns) for n in range(11))
        assert archived(trainer, "interactions") == archived(rings, "interactions") == ids
        assert archived(trainer, "labels") == [f"e{100 * turn}" for turn in range(turns)]
        assert site.committed(site.topics.dead_letters) == [b"junk"] * turns

    send(0)
    check(1)
    # The first release had one offset for all these topics, which is past what follows.
    for folder in (trainer, rings):
        as_format_1(folder, defaultdict(lambda: NO_TOPIC_ID))
        assert json.loads((folder / "index.json").read_text())["offsets"][f"{NO_TOPIC_ID}:0"] == 10
    send(1)
    check(2)
    blank_ids.undo()
    send(2)
    check(3)
    check(3, "--reread")


def test_receipts_hold_when_ids_come_but_not_for_a_topic_that_was_made_anew(site, blank_ids):
    topic, values = site.topics.dead_letters, []
    for _ in range(2):
        site.cluster.admin.delete_topics([topic])[topic].result()
        wait_until(lambda: topic not in site.cluster.partition_counts(), "the deletion")
        create_topics(site.cluster, None)
        values += post_events(site, 1)
        command(site, "dead-letters", "resubmit")
    command(site, "dead-letters", "resubmit")
    blank_ids.undo()
    command(site, "dead-letters", "resubmit")
    assert resubmitted(site) == values
