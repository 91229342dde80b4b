"""From labels on a topic to a live model, and the gate on the way."""

import json
import sys
from random import Random

import pytest

from sdgad_core.bundle.bundle import Bundle
from sdgad_io.archive.index import Index
from sdgad_io.registry import Registry, edit
from sdgad_io.site.definition import find_site
from sdgad_schemas.settings.kafka import RegistrySettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.retraining import TrainerSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.trainer import rounds
from sdgad_train.trainer.config import TrainerConfig
from sdgad_train.trainer.service import Trainer
from tests.io.archive.test_erasure import text_in
from tests.kafka.harness.site import Worker, backtest, one_message, wait_until

FEATURES = ("--numeric", "amount", "--categorical", "category")
_ENDLESS_ROUND = """
import sys, threading
from sdgad_cli.main import main
from sdgad_train.trainer.rounds import Round

Round.train = lambda *_: threading.Event().wait()
main(sys.argv[1:])
"""


@pytest.fixture
def events(payments):
    return [json.loads(record) for record in payments.records]


def unlabelled(events):
    return [{key: value for key, value in event.items() if key != "label"} for event in events]


def chargebacks(events):
    fraud = (event for event in events if event["label"])
    return [{"id": event["id"], "label": 1, "labeled_at": event["time"] + 3600} for event in fraud]


def run_once(site, steps=150, alert_rate=None, **settings):
    """In this process, which spares loading torch each time. Returns its last line."""
    said = []
    config = TrainerConfig(
        site.cluster.settings,
        TrainerSettings(data_dir=str(site.folder), **settings),
        RegistrySettings(),
        MappingSettings(numeric=("amount",), categorical=("category",)),
        LabelSettings(),
        TrainingSettings(steps=steps, alert_rate=alert_rate),
        ScoringSettings(device="cpu"),
    )
    Trainer(config, said.append, once=True).run()
    return said[-1]


@pytest.fixture
def weak(site, events):
    """The version of a live model that has hardly been trained."""
    site.send(site.topics.interactions, events[:17_000])
    assert "is live: there is no live model" in run_once(site, steps=1, alert_rate=0.02)
    return Registry(site.cluster).pointers.live


def test_from_empty_topics_through_labels_to_alerts(site, payments, events, tmp_path):
    worker = site.worker(*FEATURES)
    wait_until(lambda: worker.states.get("neighborhoods") == "running", "the site")
    assert "Waiting for events, and 100 positive labels" in site.train_once().stdout

    labels = chargebacks(events)
    site.send(site.topics.labels, [*labels[:60], b"junk", {"id": "unheard-of", "label": 1}])
    site.send(site.topics.interactions, unlabelled(events))
    said = site.train_once("--maturity", "2d").stdout
    assert "1 labels were malformed" in said
    assert "1 labelled ids are unknown" in said
    assert "Waiting for 100 positive labels (--min-positives): the last 90d hold 60" in said
    assert worker.states["scorer"].startswith("waiting for a model")
    assert (site.scores.count(), site.committed(site.topics.dead_letters)) == (0, [b"junk"])

    site.send(site.topics.labels, labels[60:], partition=1)
    assert "is live" in site.train_once("--maturity", "2d", "--steps", 150).stdout
    (model,) = site.models()
    site.run("model", "pull", "--out", "pulled")
    expected = backtest(payments.file, tmp_path / "pulled", tmp_path / "scores.csv")
    site.assert_follows({model["version"]: expected})
    flagged = {id_ for id_, (_, flagged) in expected.items() if flagged}
    assert len(flagged & {label["id"] for label in labels}) > len(flagged) / 2

    trainer = site.trainer("--maturity", "2d", "--quality-window", "99d")
    wait_until(lambda: trainer.metric("sdgad_trainer_live_quality"), "the live figures")
    first = min(event["time"] for event in events if event["id"] in flagged)
    mature = [e for e in events if first <= e["time"] <= events[-1]["time"] - 2 * 86_400]
    caught = sum(e["label"] for e in mature if e["id"] in flagged)
    wholes = {
        "precision": sum(e["id"] in flagged for e in mature),
        "recall": len(chargebacks(mature)),
    }
    for measure, whole in wholes.items():
        found = trainer.metric("sdgad_trainer_live_quality", measure=measure)
        assert found == pytest.approx(caught / whole)
    assert trainer.metric("sdgad_trainer_unknown_label_ids") == 1


def test_where_every_alert_is_declined_a_candidate_keeps_what_they_caught(
    site, payments, events, tmp_path
):
    site.run("model", "push", payments.model)
    site.worker()
    site.send(site.topics.interactions, unlabelled(events))
    site.scores.wait_for(len(events))
    declined = {id_ for id_, (_, flagged) in payments.expected.items() if flagged}
    site.send(site.topics.labels, chargebacks(e for e in events if e["id"] not in declined))

    said = site.train_once("--maturity", "2d", "--steps", 150).stdout
    assert "precision unknown" in said
    assert "AP is an estimate" in said
    site.run("model", "pull", site.models()[-1]["version"], "--out", "candidate")
    found = backtest(payments.file, tmp_path / "candidate", tmp_path / "scores.csv")
    caught = [e["id"] for e in events[17_000:] if e["label"] and e["id"] in declined]
    assert len(caught) > 10
    assert sum(found[id_][1] for id_ in caught) > 0.8 * len(caught)


def test_the_service_retrains_after_enough_labels_and_on_its_schedule(site, events):
    site.send(site.topics.interactions, events[:15_000])
    trainer = site.trainer(*FEATURES, "--steps", 5, "--retrain-after-labels", 2000)

    def decisions():
        return trainer.metric("sdgad_trainer_decisions_total")

    wait_until(lambda: decisions() == 1, "the first round")
    site.send(site.topics.interactions, events[15_000:16_999])
    wait_until(lambda: "has 16,999 events" in trainer.log, "its report")
    wait_until(lambda: trainer.states["trainer"] == "idle", "it to rest")
    assert decisions() == 1
    site.send(site.topics.interactions, events[16_999:17_000])
    wait_until(lambda: decisions() == 2, "the second round")
    assert trainer.terminate() == 0

    site.send(site.topics.interactions, events[17_000:])
    trainer = site.trainer("--steps", 5, "--retrain-every", "2s")
    wait_until(lambda: decisions() >= 1, "a round on schedule")


def test_a_better_candidate_takes_over_and_cannot_undo_its_rollback(site, weak):
    assert "is live: its AP is" in run_once(site)
    _, model = site.models()
    (decision,) = model["decisions"]
    assert decision["ap"] > decision["comparison"]["live_ap"] + 0.01
    assert (model["status"], decision["comparison"]["live"]) == ("live", weak)
    assert Registry(site.cluster).bundle(model["version"]).manifest.threshold_target == 0.02
    site.run("model", "rollback")
    assert f"give model {model['version']} again" in run_once(site)
    assert Registry(site.cluster).pointers.live == weak


def test_a_candidate_trained_on_shuffled_labels_is_rejected(site, payments, events):
    site.send(site.topics.interactions, events)
    assert "is live" in run_once(site)
    live = Registry(site.cluster).pointers.live
    # First only those that it learns from, and then those of the gate as well.
    for spoilt in (events[:17_000], events):
        labels = Random(0).sample([event["label"] for event in spoilt], len(spoilt))
        pairs = zip(spoilt, labels, strict=True)
        site.send(site.topics.labels, [{"id": e["id"], "label": label} for e, label in pairs])
        assert "was rejected: its AP is" in run_once(site)
    assert Registry(site.cluster).pointers.live == live


def test_manual_promotion_leaves_the_pointers_alone(site, weak):
    command = run_once(site, promotion="manual").split("`")[1]
    assert [model["status"] for model in site.models()] == ["live", "stored"]
    site.run(*command.split()[1:])
    assert [model["status"] for model in site.models()] == ["previous", "live"]


@pytest.mark.parametrize(("bound", "outcome"), [(0.05, "promoted"), (1e-6, "rejected")])
def test_a_shadow_serves_its_time_and_meets_the_gate_again(site, events, weak, bound, outcome):
    assert "is the shadow" in run_once(site, promotion="shadow")
    assert "to end the trial" in run_once(site, promotion="shadow")
    site.send(site.topics.interactions, events[17_000:])
    run_once(site, promotion="shadow", max_alert_rate=bound)
    _, model = site.models()
    assert [decision["outcome"] for decision in model["decisions"]] == ["shadowed", outcome]
    assert model["status"] == {"promoted": "live", "rejected": "stored"}[outcome]


def test_an_operators_change_during_the_gate_is_not_overruled(site, payments, weak, monkeypatch):
    bundle, judge = Bundle.load(payments.model), rounds.Gate.judge

    def push(draft):
        draft.add(bundle, "push", 10)
        draft.promote(bundle.manifest.version)

    def interrupted(*arguments):
        edit(Registry(site.cluster), push)
        return judge(*arguments)

    monkeypatch.setattr(rounds.Gate, "judge", interrupted)
    assert "were changed meanwhile" in run_once(site)
    assert Registry(site.cluster).pointers.live == bundle.manifest.version


def test_a_mistake_gives_one_message(site):
    for flags, cause in (
        (("--window", "3 months"), "--window takes a number and a unit"),
        (("--split", "0.8,0.2,0"), "neither can be 0"),
        (("--label-topics", "unheard-of"), "Check --label-topics"),
        (("--label-topics", site.topics.alerts), "named for two purposes"),
        (("--src", "a", "--encoder", "lstm"), "lstm"),
    ):
        assert cause in one_message(site.train_once(*flags, check=False))


def test_labels_become_reports_before_any_model_and_through_a_round_that_never_ends(
    site, events, monkeypatch
):
    def reports():
        return [json.loads(value) for value in site.committed(site.topics.reports)]

    monkeypatch.setattr(Worker, "program", (sys.executable, "-c", _ENDLESS_ROUND))
    early, known, later = (event | {"card": f"card {event['id']}"} for event in events[-3:])
    site.send(site.topics.interactions, [known])
    site.send(site.topics.labels, [{"id": event["id"], "label": 1} for event in (early, known)])
    trainer = site.trainer(*FEATURES, "--entities", "card")
    (first,) = wait_until(reports, "the first report")
    assert (first["id"], first["src"], first["dst"]) == (known["id"], known["src"], known["dst"])
    assert (first["label"], first["entities"]) == (1, {"card": known["card"]})
    wait_until(lambda: trainer.metric("sdgad_trainer_unknown_label_ids") == 1, "its count")

    trainer.kill()
    site.send(site.topics.interactions, events[:-3])
    trainer = site.trainer()
    wait_until(lambda: trainer.states.get("trainer") == "training", "a round")
    site.send(site.topics.interactions, [early, later])
    wait_until(lambda: len(reports()) > 1, "the report that waited")
    assert [report["id"] for report in reports()] == [known["id"], early["id"]]
    assert trainer.states["trainer"] == "training"
    assert trainer.terminate() == 0


def test_the_next_candidate_uses_a_new_entity_and_a_value_of_it_can_be_forgotten(site, events):
    def sequencer(*flags):
        worker = site.worker("--role", "sequencer", *FEATURES, *flags)
        wait_until(
            lambda: (s := find_site(site.cluster)) and len(s.mapping.entities) == len(flags),
            "the site",
        )
        return worker

    worker = sequencer()
    site.send(site.topics.interactions, events[:15_000])
    assert "is live" in run_once(site, steps=1, alert_rate=0.02)
    assert "it has none" in one_message(site.run("forget", "--entity", "device", "x", check=False))
    worker.terminate()
    sequencer("--entities=device")
    devices = [e | {"device": "SECRET" if e["label"] else e["src"]} for e in events[15_000:]]
    site.send(site.topics.interactions, devices)
    assert "its AP is" in run_once(site, steps=20)
    model = site.models()[-1]
    assert Registry(site.cluster).bundle(model["version"]).manifest.layout.entities == ("device",)

    site.run("forget", "--entity", "device", "SECRET")
    run_once(site, min_positives=9999)
    archive = Index.read(folder := site.folder / f"{site.prefix}-archive")
    assert sum(s.rows for s in archive.segments if s.table == "interactions") == len(events)
    assert "SECRET" not in text_in(folder)
