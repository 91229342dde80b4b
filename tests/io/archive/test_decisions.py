"""What the archive keeps of decisions, and what training makes of them."""

import numpy as np
from msgspec.structs import replace
from numpy.testing import assert_array_equal

from sdgad_core.decision import NO_RULE, Action
from sdgad_core.events.layout import DAY
from sdgad_io.archive.retention import expire
from sdgad_io.site import control_records
from sdgad_io.values.hashing import Account, hash_entities
from tests.io.archive.decided import decision, reason, serve, stream
from tests.io.archive.driver import MAPPING, ArchiveDriver, event
from tests.io.archive.test_erasure import text_in
from tests.io.archive.topics import DECISIONS, LABELS, OURS, THEIRS, catch_up

HELD = {"rules": ["high"], "held_from": "decline", "holdout": 0.02, "flagged": True}


def test_every_decision_is_kept_but_a_plain_approval(topics, driver):
    serve(topics, event("plain", 1), "approve")
    serve(topics, event("allowed", 2), "approve", "allow")
    serve(topics, event("fallback", 3), "review", score=None, model=None)
    stream(topics, event("shadow", 4), "approve", rules=["trial"])
    topics.send(DECISIONS, {"id": "odd", "time": "1970-01-05", "rules": 7}, {"time": "never"}, None)
    catch_up(topics, driver)
    assert driver.ids("decisions") == ["allowed", "fallback", "shadow", "odd"]


def test_only_an_answer_of_serve_proves_what_became_of_a_payment(topics, driver):
    for day, action in enumerate(("approve", "challenge", "review", "decline")):
        serve(topics, event(f"served {action}", day), action, flagged=action != "approve")
    stream(topics, event("streamed", 4), "decline", "block")
    serve(topics, event("judged", 5), "decline", "block")
    serve(topics, event("second try", 6), "decline", "block")
    serve(topics, event("second try", 6, amount=1), "approve", repeat=True)
    topics.send(THEIRS, event("served decline", 3), event("last", 99))
    topics.send(LABELS, {"id": "judged", "label": 0})
    catch_up(topics, driver)
    with driver.snapshot() as data:
        assert_array_equal(data.declined, [0, np.nan, np.nan, 1, np.nan, 1, 0, np.nan])
    assert driver.standing(maturity_days=1) == "000-000-"


def test_either_serve_or_the_field_can_say_that_it_was_declined(topics, tmp_path):
    driver = ArchiveDriver(tmp_path, replace(MAPPING, declined="stopped"))
    serve(topics, event("by the issuer", 1), "approve")
    serve(topics, event("by us", 2, stopped=False), "decline", "block")
    serve(topics, event("passed", 3), "challenge", "burst")
    later = event("by the issuer", 1, stopped=True), event("passed", 3, stopped=False)
    topics.send(THEIRS, *later)
    catch_up(topics, driver)
    with driver.snapshot() as data:
        assert data.declined.tolist() == [1, 1, 0]


def test_flags_are_the_models_whatever_the_rules_did_and_copies_count_once(topics, driver):
    stream(topics, event("alone", 0), "review", flagged=True, score=0.6)
    stream(topics, event("blocked", 1), "decline", "block")
    stream(topics, event("allowed", 2), "approve", "allow", flagged=True, score=0.7)
    for _ in range(2):
        serve(topics, event("held", 3), "approve", score=0.8, **HELD)
        serve(topics, event("stopped", 4), "decline", "high", flagged=True, score=0.9)
    catch_up(topics, driver)
    with driver.snapshot() as data:
        assert data.flags.positions.tolist() == [0, 2, 3, 4]
        assert data.flags.scores.tolist() == [0.6, 0.7, 0.8, 0.9]
        positions, actions, rule, matched, holdout, draws = data.ruled
    assert positions.tolist() == [1, 2, 3, 4]
    assert actions.tolist() == [Action.DECLINE, Action.APPROVE, Action.APPROVE, Action.DECLINE]
    assert_array_equal(holdout, [np.nan, np.nan, 0.02, np.nan])
    assert (rule[2], len(set(rule)), len(set(draws))) == (NO_RULE, 4, 4)
    assert (len(set(matched)), matched[2]) == (3, matched[3])


def test_decisions_expire_with_their_payments(topics, driver):
    for day in (1, 8, 9):
        serve(topics, event(day, day), "decline", "block")
    catch_up(topics, driver)
    expire(driver.archive, 5 * DAY)
    assert driver.ids("decisions") == driver.ids("alerts") == ["8", "9"]


def test_forgetting_an_account_takes_its_decisions_however_late_they_come(topics, driver):
    serve(topics, event("paid", 1, src="zoe"), "decline", "block")
    serve(topics, event("other", 1), "decline", "block")
    topics.send(DECISIONS, decision(event("never sent", 1, dst="zoe"), "decline", "block"))
    topics.send(OURS, waiting := event("waiting", 2, dst="zoe"))
    catch_up(topics, driver)
    topics.forget("zoe")
    topics.send(DECISIONS, decision(waiting, "decline", "block"))
    catch_up(topics, driver)
    assert driver.ids("decisions") == driver.ids("alerts") == ["other"]
    assert "zoe" not in text_in(driver.archive.folder)


def test_forgetting_an_entity_takes_the_reasons_that_show_its_ending(topics, tmp_path):
    driver = ArchiveDriver(tmp_path, replace(MAPPING, entities={"card": "card"}))
    for card in ("4000wxyz", "4000stay"):
        reasons = [reason("card", f"card ({card[-4:]})"), reason("amount", f"large {card[4]}")]
        serve(topics, event(card[4], 1, card=card), "review", flagged=True, reasons=reasons)
    catch_up(topics, driver)
    node = hash_entities("card", ["4000wxyz"]).item()
    (kind,) = control_records.forget_request("", Account(node, node, "src")).headers.values()
    topics.send(OURS, None, kind=kind.decode())
    catch_up(topics, driver)
    left = text_in(tmp_path)
    assert [text in left for text in ("wxyz", "large w", "card (stay)")] == [False, True, True]
