"""`sdgad status`, on positions that the test writes and on a real worker's."""

import json
import re
from itertools import islice

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from msgspec.structs import replace

from sdgad_io.kafka import scanning
from sdgad_io.kafka.records import Partition, ProducerRecord
from sdgad_io.site import position_records
from sdgad_io.site.definition import Site
from sdgad_io.topics.names import Partitioning
from sdgad_processors.runtime.positions import InputPosition, Position, SequencerPosition
from sdgad_schemas.settings.mapping import InputMapping
from tests.kafka.harness.commands import command, objects, transact
from tests.kafka.harness.site import ROLES, sdgad, wait_until

SITE = Site.create(InputMapping(), 32, Partitioning(4, 4))
DOWN = {("role_down", role) for role in ROLES}


def placed(topic, number, position):
    return ProducerRecord(topic, position_records.encode(position), b"position", number)


def named(status):
    return {(problem["cause"], problem["subject"]) for problem in status["problems"]}


def rows(status, role):
    return [(p["offset"], p["lag"], p["lost"]) for p in status["roles"][role]["partitions"]]


def test_before_the_first_start_the_input_is_the_lag_and_torch_is_not_loaded(site):
    site.send(site.topics.interactions, [b"1", b"2", b"3"])
    done = sdgad("status", "--json", env=site.environment | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "confluent_kafka" in imported
    assert not imported & {"torch", "faust", "numba"}

    def role(topic, lag, *others):
        places = [(topic, n) for n in range(4)] + [(other, 0) for other in others]
        partitions = [
            {"topic": name, "partition": n, "offset": 0, "lag": lag * ((name, n) == places[0])}
            | {"lost": False, "uncommitted": 0}
            for name, n in places
        ]
        return {"lag": lag, "workers": 0, "partitions": partitions}

    status = json.loads(done.stdout)
    assert named(status) == {("no_model", "scorer"), *DOWN}
    assert status == {
        "policy": None,
        "incomplete_windows": {},
        "decisions": {"approve": 0, "challenge": 0, "review": 0, "decline": 0},
        "served": 0,
        "disagreements": 0,
        "started": False,
        "problems": status["problems"],
        "live_model": None,
        "shadow_model": None,
        "fields": {"numeric": [], "categorical": [], "entities": []},
        "scored": 0,
        "late": 0,
        "degraded": 0,
        "restamped": 0,
        "alerts": 0,
        "withheld": 0,
        "reports": {"applied": 0, "late": 0, "waiting": 0},
        "dead_letters": {},
        "skipped": {},
        "roles": {
            "sequencer": role(site.topics.interactions, 3, site.topics.reports),
            "neighborhoods": role(site.topics.frames, 0),
            "scorer": role(site.topics.contexts, 0),
        },
    }


def test_lag_counts_work_and_not_markers_and_a_lost_offset_is_named(site):
    """bank[0]  r r r C a a A   the position is after the last r, before the commit's marker
    bank[1]  r r r r r C     the first two are deleted, and the second is still held
    """
    topics, (bank,) = site.topics, site.add_inputs(2)
    transact(site, [ProducerRecord(bank, b"r", None, n) for n in (0, 0, 0, 1, 1, 1, 1, 1)])
    transact(site, [ProducerRecord(bank, b"a", None, 0)] * 2, commit=False)
    site.send(topics.frames, [b"frame"] * 2, partition=3)
    gone = [TopicPartition(bank, 1, 2), TopicPartition(topics.frames, 3, 1)]
    for outcome in site.cluster.admin.delete_records(gone).values():
        outcome.result()
    sequencer = SequencerPosition(
        site=replace(SITE, input_topics=(bank,)),
        batch=10,
        inputs=[
            InputPosition(bank, 0, 3),
            InputPosition(bank, 1, 4, [3]),
            InputPosition("retired", 0, 7),
        ],
        dead_letters={"bad_time": 2},
        skipped={"tombstone": 1},
    )
    totals = {"scored": 50, "late": 3, "alerts": 2, "warming": 4}
    transact(
        site,
        [
            placed(topics.sequencer_positions, 0, sequencer),
            *(
                placed(topics.neighborhoods_positions, q, Position(batch=10 - q, offset=0))
                for q in (0, 1)
            ),
            placed(topics.scorer_positions, 0, Position(batch=12, offset=0, totals=totals)),
            placed(topics.scorer_positions, 1, Position(batch=5, offset=0, totals=totals)),
        ],
    )

    del site.environment["SDGAD_INPUT_TOPICS"]
    (status,) = objects(site, "status")
    assert rows(status, "sequencer")[:2] == [(3, 0, False), (1, 3, True)]
    assert rows(status, "neighborhoods") == [
        (0, 0, False),
        (0, 1, False),
        (0, 10, False),
        (0, 10, True),
    ]
    assert [lag for _, lag, _ in rows(status, "scorer")] == [0, 2, 2, 2]  # 5 9, 2 6, 3 7
    assert [status["roles"][role]["lag"] for role in ROLES] == [3, 21, 6]
    assert (status["scored"], status["late"], status["alerts"]) == (100, 6, 4)
    assert status["skipped"] == {"tombstone": 1, "warming": 8}
    assert named(status) == {("offset_lost", bank), ("offset_lost", topics.frames), *DOWN}
    table = [line.split() for line in command(site, "status").stdout.splitlines()]
    assert [f"{bank}[1]", "1", "3", "LOST"] in table
    assert ["Dead", "letters", "2", "(bad_time", "2)"] in table

    site.cluster.admin.delete_topics([bank])[bank].result()
    wait_until(lambda: bank not in site.cluster.partition_counts(), "the deletion")
    assert objects(site, "status")[0]["roles"]["sequencer"]["lag"] is None
    (status,) = objects(site, "status", "--input-topics", topics.interactions)
    assert status["roles"]["sequencer"]["lag"] == 0


def test_a_changelog_without_its_start_is_a_problem(site):
    changelog, admin = site.topics.changelog, site.cluster.admin
    transact(site, [ProducerRecord(changelog, b"state", b"key", 2)] * 2)
    policy = ConfigEntry("cleanup.policy", "delete", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", changelog, incremental_configs=[policy])
    admin.incremental_alter_configs([resource])[resource].result()
    start = TopicPartition(changelog, 2, 1)
    wait_until(lambda: not admin.delete_records([start])[start].exception(), "the new policy")
    assert named(objects(site, "status")[0]) == {("changelog_cut", changelog), *DOWN}


def test_problems_come_and_go_with_their_causes(site, payments):
    (bank,) = site.add_inputs(1)
    # Over a third have a category that the model never saw, which is nearly a problem by itself.
    records = (r for r in map(json.loads, payments.records) if r["category"] in payments.categories)

    def send(count, **changes):
        site.send(bank, sent := [record | changes for record in islice(records, count)])
        return {record["id"] for record in sent}

    def expect(*problems, scored=0):
        def shown():
            (status,) = objects(site, "status")
            return status["scored"] == scored and named(status) == set(problems) and status

        def exported():
            found = re.findall(r'm{cause="(.+)",subject="(.+)"} 1', worker.get("metrics")[1])
            return set(found) == set(problems)

        wait_until(exported, f"the metrics of {problems}")
        return wait_until(shown, problems)

    worker = site.worker("--numeric", "amount", "--categorical", "category")
    send(1000)
    expect(("no_model", "scorer"))
    command(site, "model", "push", payments.model)
    assert expect(scored=1000)["degraded"] == 0

    renamed = send(1000, amount=None, amt=5)
    assert expect(("feature_missing", "amount"), scored=2000)["degraded"] == 1000
    assert "PROBLEM  feature_missing: The model relies on amount" in command(site, "status").stdout
    send(1000)
    send(300, time="soon")
    expect(("dead_letters", bank), scored=3000)
    send(500)

    producer = site.cluster.producer(transactional_id=f"{site.prefix}.upstream")
    producer.init_transactions(60)
    producer.begin_transaction()
    for record in islice(records, 500):
        producer.send(ProducerRecord(bank, json.dumps(record).encode(), None, 0))
    assert producer.flush(60) == 0
    sequencer = expect(("open_transaction", bank), scored=3500)["roles"]["sequencer"]
    assert (sequencer["lag"], sequencer["partitions"][0]["uncommitted"]) == (0, 500)
    assert worker.metric("sdgad_uncommitted_offsets") == 500
    producer.commit_transaction(60)
    expect(scored=4000)

    assert worker.terminate() == 0
    wait_until(lambda: named(objects(site, "status")[0]) == DOWN, "the roles to be missed")
    scores = [json.loads(value) for value in site.committed(site.topics.scores)]
    marked = {score["id"] for score in scores if score["degraded"]}
    assert marked == renamed


def test_the_last_record_is_found_behind_aborted_ones_without_reading_all(site, monkeypatch):
    topic = site.topics.sequencer_positions
    transact(site, [ProducerRecord(topic, b"%d" % n, b"position", 0) for n in range(3000)])
    transact(site, [ProducerRecord(topic, b"aborted", b"position", 0)] * 50, commit=False)
    starts, scan = [], scanning.scan
    monkeypatch.setattr(scanning, "scan", lambda *call: starts.append(call[2]) or scan(*call))
    assert scanning.last_value(site.cluster, Partition(topic, 0)) == b"2999"
    assert min(starts) > 2500


def test_a_worker_s_run_ends_without_lag_and_mended_letters_are_scored(site, payments, tmp_path):
    (bank,) = site.add_inputs(1)
    nameless = json.loads(payments.records[200])
    del nameless["id"]
    bad = [json.dumps(nameless | {"time": "soon"}).encode(), b"\xff"]
    transact(
        site, [ProducerRecord(bank, value, None, 0) for value in [*payments.records[:200], *bad]]
    )
    version = command(site, "model", "push", payments.model).stdout.split()[2].strip(",")
    site.worker()

    def when_done(scored):
        site.scores.wait_for(scored)

        def done():
            (status,) = objects(site, "status")
            return all(status["roles"][role]["lag"] == 0 for role in ROLES) and status

        return wait_until(done, "no lag")

    status = when_done(200)
    assert (status["started"], status["live_model"], status["scored"]) == (True, version, 200)
    assert status["dead_letters"] == {"bad_time": 1, "not_json": 1}

    (letter,) = objects(site, "dead-letters", "list", "--reason", "bad_time")
    file = tmp_path / "mended.jsonl"
    file.write_text(json.dumps(letter | {"value": nameless}))
    command(site, "dead-letters", "resubmit", "--mended", file)
    command(site, "dead-letters", "resubmit")
    wait_until(lambda: len(site.committed(site.topics.dead_letters)) == 3, "the second failure")
    assert when_done(201)["scored"] == 201
    assert json.loads(site.scores.values[-1].value())["id"] == f"{bank}:0:200"
    assert objects(site, "dead-letters") == [
        {"bad_time": {"waiting": 0, "resubmitted": 1}, "not_json": {"waiting": 1, "resubmitted": 1}}
    ]
    assert len(site.committed(bank)) == 202
