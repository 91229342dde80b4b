"""Restarts that leave settings out, and standbys that have missed a change."""

import json
import signal

import pandas as pd
from msgspec.structs import replace

from sdgad_io.site.definition import find_site
from sdgad_io.site.stored_settings import StoredSettings, connect
from sdgad_schemas.settings.labels import LabelSettings
from tests.kafka.harness.commands import command, objects
from tests.kafka.harness.site import sdgad, wait_until


def renamed(record):
    event = json.loads(record)
    return event | {"payer": event.pop("src"), "src": "ignored"}


def test_a_worker_that_is_told_nothing_goes_on_as_it_was(site, payments):
    bank, alerts, letters, chargebacks = site.add_inputs(1, 1, 1, 1)
    del site.environment["SDGAD_INPUT_TOPICS"], site.environment["SDGAD_EMIT_SCORES"]
    events = list(map(renamed, payments.records[:4000]))
    after = events[3000]["time"]
    flags = [
        *("--input-topics", bank, "--label-topics", chargebacks, "--src", "payer"),
        *("--alerts-topic", alerts, "--dead-letters-topic", letters, "--alert-after", str(after)),
        *("--emit-scores", "--expire-after", "never", "--history", "40"),
    ]
    worker = site.worker("--model", payments.model, *flags)
    site.send(bank, events[:1000])
    site.scores.wait_for(1000)
    assert worker.terminate() == 0
    before = find_site(site.cluster)

    del worker.command[-len(flags) :]
    worker.start()
    site.send(bank, [*events[1000:3500], b"junk"])
    site.scores.wait_for(3500)
    # `replay` goes by the site's mapping too, in which `src` is no endpoint.
    rest = [{key: value for key, value in e.items() if key != "src"} for e in events[3500:]]
    piped = pd.DataFrame(rest).to_csv(index=False)  # which can be read only once
    sdgad("replay", "/dev/stdin", input=piped, env=site.environment)
    scores = [json.loads(message.value()) for message in site.scores.wait_for(len(events))]
    assert worker.terminate() == 0

    assert find_site(site.cluster) == before
    assert max(abs(s["score"] - payments.expected[s["id"]][0]) for s in scores) <= 1e-5
    flagged = [event for event in events if payments.expected[event["id"]][1]]
    due = sorted(event["id"] for event in flagged if event["time"] >= after)
    assert 0 < len(due) < sum(event["time"] > events[1000]["time"] for event in flagged)
    assert sorted(json.loads(value)["id"] for value in site.committed(alerts)) == due
    assert site.committed(site.topics.alerts) == []
    assert objects(site, "dead-letters") == [{"not_json": {"waiting": 1, "resubmitted": 0}}]
    settings = connect(site.cluster.settings).settings
    assert (settings.input_topics, settings.label_topics) == ((bank,), (chargebacks,))


def test_a_standby_takes_over_with_the_topics_and_expiry_that_it_missed(site, payments):
    retired, bank = site.add_inputs(1, 1)
    del site.environment["SDGAD_INPUT_TOPICS"]

    def sequencer(topic, expiry):
        flags = ("--input-topics", topic, "--expire-after", expiry, "--numeric", "amount")
        return site.worker("--role", "sequencer", *flags).wait_until_working()

    # An older process that is away while the change is made.
    standby = sequencer(retired, "5d")
    newer = sequencer(bank, "never")
    standby.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: find_site(site.cluster).input_topics == (bank,), "the change")
    standby.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "standby" in standby.states.values(), "the older one to stand by")
    assert newer.terminate() == 0

    site.send(retired, payments.records[:7])
    site.send(bank, payments.records[7:107])
    wait_until(lambda: standby.metric("sdgad_events_sequenced_total") >= 100, "the takeover")
    assert standby.metric("sdgad_events_sequenced_total") == 100
    assert standby.terminate() == 0
    assert (find_site(site.cluster).input_topics, find_site(site.cluster).expiry) == ((bank,), None)


def test_only_a_service_that_a_setting_is_for_changes_it_and_an_empty_one_clears_it(site):
    bare, fields = site.cluster.settings, LabelSettings(label_fields=("id=txn",))
    given = replace(bare, label_topics=("chargebacks",), alerts_topic="slip")
    StoredSettings(site.cluster).record("trainer", given, fields)
    stored = StoredSettings(site.cluster)
    assert stored.fill(bare) == replace(bare, label_topics=("chargebacks",))
    assert stored.fill(LabelSettings()) == fields
    cleared = replace(bare, label_topics=())
    assert stored.fill(cleared) == cleared
    stored.record("trainer", cleared)
    assert StoredSettings(site.cluster).fill(bare) == cleared


def test_the_trainer_and_commands_find_the_topics_that_only_one_service_was_given(site, payments):
    bank, chargebacks = site.add_inputs(1, 1)
    del site.environment["SDGAD_INPUT_TOPICS"]
    site.worker("--role", "sequencer", "--input-topics", bank, "--numeric", "amount")
    wait_until(lambda: find_site(site.cluster), "the site")
    trainer = ("trainer", "--once", "--data-dir", site.folder / "trainer")
    command(site, *trainer, "--label-topics", chargebacks, "--label-fields", "id=txn")
    command(site, *trainer, "--retention", "1000d")

    site.send(bank, payments.records[:50])
    site.send(chargebacks, [{"txn": json.loads(payments.records[0])["id"], "label": 1}, b"junk"])
    assert "Archived 50 new events and 1 new labels" in command(site, *trainer).stdout
    assert f"1 to {site.topics.labels}" in command(site, "dead-letters", "resubmit").stdout

    # Under the default retention, these would push out the first fifty.
    later = (json.loads(record) for record in payments.records[50:100])
    site.send(bank, [event | {"time": event["time"] + 399 * 86_400} for event in later])
    assert "The archive has 100 events" in command(site, *trainer).stdout
