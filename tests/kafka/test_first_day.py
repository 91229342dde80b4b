"""History goes in without alerts, and what comes out can be read and watched."""

import json
import signal
import subprocess
from collections import Counter

import pytest

from tests.kafka.harness.site import SDGAD, wait_until

HISTORY, BACKLOG = 8000, 12_000


def test_after_warming_live_scores_equal_the_files(site, payments, tmp_path):
    events = [json.loads(record) for record in payments.records]
    (tmp_path / "history.jsonl").write_bytes(b"\n".join(payments.records[:HISTORY]))
    site.run("model", "push", payments.model)
    site.run("replay", "history.jsonl", "--warm")
    site.scatter(payments.records[HISTORY:], site.add_inputs(3))
    worker = site.worker("--alert-after", events[BACKLOG]["time"])

    live = {event["id"]: payments.expected[event["id"]] for event in events[HISTORY:]}
    flagged = [event for event in events[HISTORY:] if live[event["id"]][1]]
    due = [event for event in flagged if event["time"] >= events[BACKLOG]["time"]]
    wait_until(lambda: worker.metric("sdgad_events_scored_total") == len(live), "the scores")
    scores = [json.loads(value) for value in site.committed(site.topics.scores)]
    assert sorted(score["id"] for score in scores) == sorted(live)
    assert max(abs(score["score"] - live[score["id"]][0]) for score in scores) <= 1e-5
    alerts = [json.loads(value)["id"] for value in site.committed(site.topics.alerts)]
    assert sorted(alerts) == sorted(event["id"] for event in due)
    assert worker.metric("sdgad_records_skipped_total", reason="warming") == HISTORY
    assert worker.metric("sdgad_alerts_withheld_total") == len(flagged) - len(due) > 0

    # A period longer than the stream leaves one line for each payer.
    payers = Counter(event["src"] for event in due)
    command = [SDGAD, "alerts", "--json", "--fold", "100d"]
    with subprocess.Popen(command, env=site.environment, stdout=subprocess.PIPE) as process:
        folds = [json.loads(process.stdout.readline()) for _ in payers]
        process.send_signal(signal.SIGTERM)
        assert process.stdout.read() == b""
    assert {fold["src"]: fold["count"] for fold in folds} == payers
    assert len(payers) < len(due)


def test_drift_shows_a_feature_that_goes_missing_and_a_new_category(site, payments):
    site.run("model", "push", payments.model)
    events = [json.loads(record) for record in payments.records[:4000]]
    changes = [{"category": "crypto"}, *[{"category": "transfer", "amount": None}] * 3]
    changed = [event | changes[n % 4] for n, event in enumerate(events)]
    worker = site.worker()
    site.send(site.topics.interactions, changed)
    wait_until(lambda: worker.metric("sdgad_events_scored_total") == 4000, "the scores")

    def share(name, period, **labels):
        return worker.metric(f"sdgad_drift_{name}_ratio", model="live", period=period, **labels)

    assert share("missing", "recent", feature="amount") == pytest.approx(0.75, abs=0.01)
    assert share("unseen", "recent", feature="category") == pytest.approx(0.25, abs=0.01)
    assert share("missing", "reference") == share("missing", "recent", feature="category") == 0
    assert 0 < share("alert", "reference") < 0.2
    assert share("alert", "recent") == pytest.approx(
        worker.metric("sdgad_alerts_total") / 4000, rel=0.1
    )
    assert worker.metric("sdgad_drift_score_psi", model="live") > 0
