"""From a label to a score, and `forget` after it, with a real worker and a real trainer.

The tests share one site, each with accounts of its own. Its events' time only moves on.
"""

import json
from itertools import count
from types import SimpleNamespace

import pandas as pd
import pytest

import sdgad
from sdgad_core.state.reports import node_key
from sdgad_io.kafka.records import Partition
from sdgad_io.values.hashing import hash_entities, hash_words
from sdgad_processors.neighborhoods.standing_labels import LABELS
from tests.cli import terminals
from tests.kafka.harness.commands import command, objects
from tests.kafka.harness.site import Site, wait_until


@pytest.fixture(scope="module")
def live(broker, compromised, tmp_path_factory):
    """A site that a file was replayed to, and whose trainer has dealt with all of it."""
    with Site(broker, tmp_path_factory.mktemp("live"), partitions=1) as site:
        events = compromised.events
        site.worker("--model", compromised.model).wait_until_working()
        trainer = site.trainer("--min-positives", 10**6)
        wait_until(lambda: "no events yet" in trainer.log, "the trainer")
        command(site, "replay", compromised.file, "--rate", 1500)
        site.scores.wait_for(len(events))
        wait_until(lambda: f"has {len(events):,} events" in trainer.log, "the archive")
        clock = count(int(events["time"].max()) + 2 * terminals.DELAY, 60)
        model = sdgad.load(compromised.model)
        yield SimpleNamespace(site=site, events=events, model=model, clock=clock)


def scores(site):
    site.scores.count()
    return {(s := json.loads(m.value()))["id"]: s["score"] for m in site.scores.values}


def pay(live, src, dst, device):
    """Returns the payment, once it has its score."""
    now = next(live.clock)
    payment = {"id": f"at {now}", "src": src, "dst": dst, "device": device, "time": now}
    payment |= {"amount": 9, "kind": "web"}
    live.site.send(live.site.topics.interactions, [payment])
    wait_until(lambda: payment["id"] in scores(live.site), "the score")
    return payment


def label(live, payment, verdict):
    """Returns the label, once the sequencer has its report."""
    site = live.site

    def read():
        (status,) = objects(site, "status")
        return status["reports"]["applied"] + status["reports"]["waiting"]

    before = read()
    given = {"id": payment["id"], "label": verdict, "labeled_at": next(live.clock)}
    site.send(site.topics.labels, [given])
    wait_until(lambda: read() > before, "the report")
    return given


def in_a_file(live, payments, labels=()):
    """The last one's score."""
    listed = pd.DataFrame(labels) if labels else None
    scored = live.model.score(pd.DataFrame(payments), labels=listed, label_delay="")
    return pytest.approx(scored["score"].iloc[-1], abs=1e-5)


def kept_of(site, node):
    """The changelog's keys for its record, which holds its ledger, and for its labels."""
    changelog, key = Partition(site.topics.changelog, 0), node_key(int(node))
    read = site.cluster.read(changelog, 0, site.cluster.stable_end(changelog))
    state = {record.key: record.value for records in read for record in records}
    return [k for k, value in state.items() if value and k.removeprefix(LABELS).startswith(key)]


def test_a_replay_beside_a_trainer_equals_the_file_even_where_both_report(live, compromised):
    site, events = live.site, live.events
    expected = {id_: score for id_, (score, _) in compromised.expected.items()}
    found = scores(site)
    assert {id_: found[id_] for id_ in expected} == pytest.approx(expected, abs=1e-5)

    # The trainer repeats only reports that it has yet to read, so these two make sure of copies.
    frauds = events[(events["label"] == 1) & (events["dst"] == "t3")].to_dict("records")
    assert len(site.committed(site.topics.reports)) >= events["label"].sum()
    for fraud in frauds[-2:]:
        label(live, fraud, 1)
    payment = pay(live, "newcomer", "t3", None)
    once = live.model.score(pd.concat([events, pd.DataFrame([payment])], ignore_index=True))
    assert scores(site)[payment["id"]] == pytest.approx(once["score"].iloc[-1], abs=1e-5)


@pytest.mark.filterwarnings("ignore:The model reads reports")
def test_a_label_changes_the_next_score_at_its_terminal_and_an_honest_one_restores_it(live):
    payments = [pay(live, "ann", "cafe", "ann's")]
    fraud = label(live, payments[0], 1)
    payments.append(pay(live, "bob", "cafe", "bob's"))
    after_fraud = scores(live.site)[payments[-1]["id"]]
    assert after_fraud == in_a_file(live, payments, [fraud])
    assert after_fraud != in_a_file(live, payments)

    label(live, payments[0], 0)
    payments.append(pay(live, "cy", "cafe", "cy's"))
    restored = scores(live.site)[payments[-1]["id"]]
    assert restored == in_a_file(live, payments)
    assert restored != in_a_file(live, payments, [fraud])


@pytest.mark.filterwarnings("ignore:The model reads reports")
def test_forgetting_leaves_nothing_of_a_reported_account_or_entity(live):
    site, fraud = live.site, pay(live, "dee", "kiosk", "tablet")
    known = label(live, fraud, 1)
    others = [pay(live, "eve", "kiosk", "tablet") for _ in range(4)]
    nodes = *hash_words(["dee", "kiosk"]), *hash_entities("device", ["tablet"])
    wait_until(lambda: [len(kept_of(site, node)) for node in nodes] == [2, 2, 2], "the labels")
    label(live, others[0], 1)  # this report still waits for its time

    said = command(site, "forget", "kiosk").stdout
    assert site.topics.reports in said
    assert "407 days" in said
    command(site, "forget", "--entity", "device", "tablet")
    wait_until(lambda: [len(kept_of(site, node)) for node in nodes] == [2, 0, 0], "the erasure")

    for _ in range(4):
        pay(live, "gus", "inn", None)
    payment = pay(live, "fay", "kiosk", "tablet")
    found = scores(site)[payment["id"]]
    assert found == in_a_file(live, [payment])
    assert found != in_a_file(live, [fraud, *others, payment], [known])
    wait_until(lambda: all(kept_of(site, node) for node in nodes), "the new records")
    assert [len(kept_of(site, node)) for node in nodes] == [2, 1, 1]
