"""`sdgad explain` on an archive, and the labels of `sdgad label`. tests/kafka has the topics."""

import json
import shutil

import pytest
from msgspec.structs import replace

from sdgad_cli.output.explanation import explanation_lines
from sdgad_core.events.layout import DAY
from sdgad_io.archive import id_index
from sdgad_io.archive.explanation import explain
from sdgad_io.archive.index import Index
from sdgad_io.archive.lookup import search_archive
from sdgad_io.archive.reader import ArchiveReader
from sdgad_io.topics.labelling import label_record, payment_id
from sdgad_io.values.hashing import Hashing
from sdgad_io.values.parsing import LATEST
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping
from tests.checkout import ROOT
from tests.io.archive.decided import reason, serve, stream
from tests.io.archive.driver import MAPPING, PARTITION, ArchiveDriver, event
from tests.io.archive.topics import LABELS, OURS, catch_up, report


def explained(folder, id_, decided=True):
    return explain(search_archive(folder, id_)[0], Hashing.JOINED, lambda *_: decided)


def test_a_decision_is_shown_once_with_all_its_grounds_and_no_whole_entity(topics, tmp_path):
    driver = ArchiveDriver(tmp_path, replace(MAPPING, entities={"card": "card"}))
    payment, rule = event("a", 1, amount=7.5, card="4111111111111234"), "burst\x1b[2J"
    grounds = {"rules": ["high", rule], "windows": {"tries": 3.0}, "held_from": "decline"}
    grounds |= {"holdout": 0.02, "score": 0.9, "flagged": True, "model": "m", "policy": "p"}
    for _ in range(2):
        serve(topics, payment, "challenge", rule, reasons=[reason("amount", "Large.")], **grounds)
    topics.send(LABELS, *({"id": "a", "label": n % 2, "labeled_at": n} for n in (4, 3, 4)))
    catch_up(topics, driver)
    found = explained(tmp_path, "a")
    shown = json.loads(found.to_json())
    assert (grounds | {"decision": "challenge", "rule": rule, "label": 0}).items() <= shown.items()
    assert (len(shown["decisions"]), shown["payment"]["entities"]) == (1, {"card": "1234"})
    assert [" ".join(line.split()) for line in explanation_lines(found) if line] == [
        "a: challenge",
        "Payment from ann to shop at 1970-01-02 00:00:00 UTC",
        "amount=7.5 card=…1234",
        "Labels fraud at 1970-01-04 00:00:00 UTC; honest at 1970-01-05 00:00:00 UTC",
        'Decision challenge, by the rule "burst\\x1b[2J" (answered by serve)',
        "Rules matched high",
        "burst\\x1b[2J",
        "Holdout spared a decline, with a chance of 2%",
        "Windows tries=3",
        "Score 0.9000, flagged; the threshold is 0.5000",
        "Reasons Large.",
        "Model m",
        "Policy p",
    ]


def test_every_copy_is_shown_and_an_answer_stands_over_the_streams_decision(topics, driver):
    topics.send(OURS, event("a", 1, amount=1))
    stream(topics, event("a", 1, amount=50), "review", flagged=True, repeat=True)
    serve(topics, event("b", 1, amount=1), "approve")
    stream(topics, event("b", 1, amount=50), "decline", "large", repeat=True)
    catch_up(topics, driver)
    a, b = (explained(driver.archive.folder, id_) for id_ in "ab")
    assert [one.features["amount"] for one in a.payments] == [1, 50]
    assert [one.decision for one in a.decisions + b.decisions] == [
        *("approve", "review", "approve", "decline")
    ]
    assert (a.standing.decision, b.standing.decision, b.standing.served) == (
        "review",
        "approve",
        True,
    )


def test_an_approval_is_claimed_only_for_a_payment_that_is_known_and_was_decided(topics, driver):
    topics.send(OURS, event("a", 1), event("gone", 1, src="zoe"))
    topics.send(OURS, event("history", 1), kind="warm")
    topics.send(LABELS, {"id": "early", "label": 1})
    topics.forget("zoe")
    catch_up(topics, driver)
    folder = driver.archive.folder
    assert explained(folder, "a").standing.decision == "approve"
    waiting = explained(folder, "a", decided=False)
    assert json.loads(waiting.to_json())["decision"] is None
    assert next(explanation_lines(waiting)) == "a: no decision found"
    assert explained(folder, "history").standing is None
    withheld = search_archive(folder, "a")[0]
    withheld.alerting_from = LATEST
    assert explain(withheld, Hashing.JOINED, lambda *_: True).standing is None
    partial = search_archive(folder, "a")[0]
    partial.complete_since = LATEST
    assert explain(partial, Hashing.JOINED, lambda *_: True).standing is None
    with pytest.raises(UserError, match=r"No payment with the id 'early' .* A label waits"):
        explained(folder, "early")
    with pytest.raises(UserError, match="erased by `sdgad forget`"):
        explained(folder, "gone")
    with pytest.raises(UserError, match=r"Not searched: an archive: .*nowhere has none"):
        explained(folder / "nowhere", "a")


def test_only_the_files_with_the_id_are_read_even_if_they_are_replaced(topics, driver, monkeypatch):
    monkeypatch.setattr(id_index, "_WORTH_A_FILE", 1)
    for n in range(4):
        serve(topics, event(n, n), "decline", "block")
        report(topics, driver)
    archive, read, files = driver.archive, ArchiveReader.read, []
    monkeypatch.setattr(ArchiveReader, "read", lambda *a: files.append(a[1].table) or read(*a))
    assert explained(archive.folder, "2").standing.rule == "block"
    assert files == ["interactions", "alerts", "decisions"]

    former, read_index = [archive.index], Index.read
    archive.rewrite(segment := archive.segments("decisions")[2], archive.read(segment))
    monkeypatch.setattr(Index, "read", lambda at: former.pop() if former else read_index(at))
    assert explained(archive.folder, "2").standing.rule == "block"


def test_a_format_1_archive_is_read_as_it_is(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/v1/archive", tmp_path / "archive")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert explained(folder, "p3").standing.decision == "review"
    assert explained(folder, "p9").labels[-1].label == 0
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("mapping", "labelling"),
    [
        ({"time_unit": "d", "date_order": "dmy"}, {"labels_are_fraud": True}),
        ({"id": "tx.ref", "label": "isFraud", "time_unit": "ns"}, {}),
        ({}, {"label_fields": ("id=charge", "label=verdict", "labeled_at=closed")}),
    ],
)
def test_our_labels_are_read_under_any_settings(tmp_path, mapping, labelling):
    driver = ArchiveDriver(tmp_path, InputMapping(**mapping), PARTITION.topic, **labelling)
    assert not driver.labels(label_record("007", True, DAY), label_record("7", False, DAY + 1))
    (rows,) = driver.archive.scan("labels")
    columns = rows["id"], rows["label"], rows["labeled_at"].cast("int64")
    assert [column.to_pylist() for column in columns] == [["007", "7"], [1, 0], [DAY, DAY + 1]]


@pytest.mark.parametrize("given", [" ", "x" * 2000, "\udcff"])
def test_an_id_that_no_payment_can_have_is_refused(given):
    with pytest.raises(UserError, match="An ID is"):
        payment_id(given)
