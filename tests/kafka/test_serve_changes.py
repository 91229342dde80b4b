"""`serve`, while the site changes around it."""

import json
import time
from itertools import count

import pytest
from confluent_kafka import KafkaError, KafkaException

from sdgad_io.kafka.records import ProducerRecord
from sdgad_io.policies.files import write_policy
from sdgad_io.site.definition import find_site, sequencers_position
from sdgad_processors.serving.replica import Replica
from tests.faults.catalogue import set_config
from tests.kafka.harness.commands import command
from tests.kafka.harness.site import sdgad, wait_until
from tests.kafka.test_serve import attempt, messages
from tests.policies import policy, rule, window

MOST = 120  # a history has room for far fewer


def counting(by, folder):
    """Its one rule that matches is named for the count."""
    rules = (rule(f"tries = {n}", name=str(n), shadow=True) for n in range(MOST))
    write_policy(policy(*rules, windows={"tries": window(by, "1d")}), file := folder / f"{by}.toml")
    return file


def test_each_payment_counts_once_whatever_happens_to_the_site(site, payments, tmp_path):
    command(site, "model", "push", payments.model)
    worker, numbers = site.worker(), count()
    pinned = "--policy", counting("src", tmp_path), "--deadline-ms", 60_000
    serve = site.serve(*pinned).wait_until_working()

    def ask(**changes):
        return serve.ask(attempt(next(numbers), **changes))

    def is_state():
        wait_until(lambda: not serve.metric("sdgad_serve_pending_nodes"), "the state")

    # The workers have no policy, and learn from the payments which window to keep.
    for seen in range(80):
        record = attempt(next(numbers))
        if seen % 20 == 3:
            site.send(site.topics.interactions, [record])
        assert serve.ask(record)["rules"] == [str(seen)]
        if seen % 20 == 9:
            site.send(site.topics.interactions, [record])
        if seen % 40 == 39:
            is_state()

    # Kafka refuses the payments for a while.
    set_config(site.cluster.admin, site.topics.interactions, "max.message.bytes", "80")
    began, refusals = time.monotonic(), lambda: serve.log.count("Kafka has not taken")
    wait_until(lambda: ask(src="other") and refusals(), "a refusal")
    assert [(a["rules"], a["stale"]) for a in (ask(), ask())] == [(["80"], True), (["81"], True)]
    set_config(site.cluster.admin, site.topics.interactions, "max.message.bytes", "1048588")
    wait_until(lambda: not ask(src="other")["stale"], "a fresh answer")
    assert refusals() <= time.monotonic() - began + 1
    is_state()
    assert ask()["rules"] == ["82"]

    # The workers go, and a scorer leaves its transaction open. A new replica misses nothing.
    assert worker.terminate() == 0
    scorer = site.cluster.producer(
        transactional_id=f"{site.prefix}.x", transaction_timeout_ms=600_000
    )
    scorer.init_transactions(60)
    scorer.begin_transaction()
    for number in range(4):
        scorer.send(ProducerRecord(site.topics.decisions, b"{}", None, number))
    hidden = serve.ask(record := attempt(next(numbers)))
    serve.crash_and_restart(lose_disk=True)
    serve.wait_until_working()
    with pytest.raises(ConnectionError):
        serve.ask(record)
    assert ask()["rules"] == ["84"]
    assert serve.ask(record) | {"stale": False} == hidden | {"stale": False}
    scorer.abort_transaction(60)

    # The site gains fields, and then a model that reads them.
    worker.command += ["--numeric", "amount,tip", "--entities", "device"]
    worker.start()
    wait_until(lambda: find_site(site.cluster).layout.widths == (2, 1, 1), "the fields")
    is_state()
    assert ask(tip=1, device="d")["rules"] == ["85"]
    assert serve.post(attempt(0, tip="some"))[1]["field"] == "tip"
    history, model = tmp_path / "history.jsonl", tmp_path / "model"
    further = ({"tip": n % 3, "device": f"d{n % 50}"} for n in count())
    records = (json.loads(record) | next(further) for record in payments.records[:3000])
    history.write_text("\n".join(map(json.dumps, records)))
    fields = "--numeric", "amount,tip", "--entities", "device"
    sdgad("train", history, *fields, "--steps", 5, "--out", model)
    command(site, "model", "push", model)
    (version,) = {each["version"] for each in site.models()} - {hidden["model"]}
    command(site, "model", "promote", version)
    wait_until(lambda: ask(src="other", tip=1, device="d")["model"] == version, "the model")
    assert ask(tip=2, device="d")["rules"] == ["86"]

    # An account is forgotten.
    is_state()
    command(site, "forget", "card")
    wait_until(lambda: int(ask()["rules"][0]) < 80, "the erasure")
    is_state()
    asked = {f"try-{n}" for n in range(next(numbers))}
    site.scores.wait_for(len(asked))
    assert sorted(score["id"] for score in messages(site, site.topics.scores)) == sorted(asked)
    assert {each["id"] for each in messages(site, site.topics.decisions)} == asked

    _assert_a_restore_can_be_tried_again(site, tmp_path / "copy")


def _assert_a_restore_can_be_tried_again(site, folder):
    def away(*_):
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

    arguments = site.cluster, sequencers_position(site.cluster), folder, 1 << 20
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(site.cluster, "offset_at", away)
        with pytest.raises(KafkaException) as held:
            Replica(*arguments)
    assert Replica(*arguments).site
    assert held.traceback, "which keeps the first try alive"
