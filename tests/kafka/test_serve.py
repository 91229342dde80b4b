"""`sdgad serve` and `sdgad policy`, beside a real worker."""

import csv
import json
import time
from contextlib import suppress
from http.client import HTTPException
from threading import Thread

import jsonschema

from tests.checkout import ROOT
from tests.kafka.harness.commands import command, objects
from tests.kafka.harness.site import one_message, sdgad, wait_until

EXAMPLE = ROOT / "examples" / "policy.toml"
# A loaded machine must not cost a score, or pass for an outage.
PATIENT = "--deadline-ms", 60_000, "--kafka-wait-ms", 60_000
BUSY = """
[windows.busy]
by = "dst"
over = "3d"
measure = "sum(amount)"

[windows.payers]
by = "dst"
over = "2d"
measure = "distinct(src)"

[[rules]]
name = "busy payee"
when = "busy > 2500 AND payers >= 20 AND category <> 'cafe'"
then = "challenge"
holdout = 0.3
"""


def attempt(number, **changes):
    fields = {"src": "card", "dst": "shop", "amount": 1, "category": "digital"}
    return {"id": f"try-{number}", "time": 1_709_000_000 + 3 * number} | fields | changes


def messages(site, topic):
    return [json.loads(value) for value in site.committed(topic)]


def outcome(message):
    return message["decision"], ";".join(message["rules"])


def test_a_file_the_stream_and_serve_give_the_same_decisions(site, payments, tmp_path):
    """The first half comes by the topic, and the second over HTTP, to two replicas in turn."""
    policy, file, out = tmp_path / "policy.toml", tmp_path / "part.csv", tmp_path / "scores.csv"
    policy.write_text(EXAMPLE.read_text() + BUSY)
    file.write_text("".join(payments.file.read_text().splitlines(keepends=True)[:4001]))
    sdgad("score", file, "--model", payments.model, "--policy", policy, "--out", out)
    expected = {row["id"]: row for row in csv.DictReader(out.read_text().splitlines())}
    command(site, "model", "push", payments.model)
    version = command(site, "policy", "push", policy).stdout.split()[2].strip(",")
    worker = site.worker()
    site.send(site.topics.interactions, payments.records[:2000])
    site.scores.wait_for(2000)
    wait_until(lambda: not objects(site, "status")[0]["roles"]["neighborhoods"]["lag"], "the state")
    first = site.serve(*PATIENT).wait_until_working()
    answers = [first.ask(record) for record in payments.records[2000:3500]]
    # A new replica knows the payments that the state still lacks, and the answers.
    worker.kill()
    answers += [first.ask(record) for record in payments.records[3500:3750]]
    second = site.serve(*PATIENT).wait_until_working()
    answers += [second.ask(record) for record in payments.records[3750:4000]]
    assert second.ask(payments.records[2500]) | {"stale": False} == answers[500] | {"stale": False}
    worker.start()

    scores = [json.loads(message.value()) for message in site.scores.wait_for(4000)]
    assert sorted(score["id"] for score in scores) == sorted(expected)
    for found in *answers, *scores:
        row = expected[found["id"]]
        assert outcome(found) == (row["decision"], row["rules"])
        assert abs(found["score"] - float(row["score"])) <= 1e-5
        assert found["policy"] == version
    assert sum("busy payee" in answer["rules"] for answer in answers) > 20
    assert any(answer["reasons"] for answer in answers)
    recorded = {each["id"]: each for each in messages(site, site.topics.decisions)}
    served = {answer["id"] for answer in answers}
    assert recorded.keys() == served | {i for i, row in expected.items() if row["rules"]}
    assert {i for i, each in recorded.items() if each["served"]} == served
    alerted = sorted(alert["id"] for alert in messages(site, site.topics.alerts))
    assert alerted == sorted(i for i, row in expected.items() if row["decision"] != "approve")
    (status,) = objects(site, "status")
    assert (status["served"], status["disagreements"], status["policy"]) == (2000, 0, version)
    assert status["incomplete_windows"] == {}


def test_an_attack_is_stopped_and_the_policy_changes_without_a_restart(site, payments, tmp_path):
    site.worker("--model", payments.model)
    serve = site.serve("--model", payments.model, *PATIENT).wait_until_working()
    numbers = iter(range(100, 10_000))

    def follows(*words):
        """The decision on a payment of `mule`, once that command has taken effect."""
        command(site, "policy", *words)
        (live,) = [v["version"] for v in objects(site, "policy", "list") if v["status"] == "live"]

        def ask():
            answer = serve.ask(attempt(next(numbers), src="mule", amount=30))
            return answer["policy"] == live and [*answer["rules"], ""]

        return wait_until(ask, f"policy {live}")[0]

    def incomplete():
        return list(objects(site, "status")[0]["incomplete_windows"])

    assert serve.ask(attempt(-1000))["policy"] is None
    site.scores.wait_for(1)
    assert follows("push", EXAMPLE) != "blocked payer"
    answers = [serve.ask(attempt(number)) for number in range(60)]
    assert ["card testing" in answer["rules"] for answer in answers] == [False] * 5 + [True] * 55
    assert {answer["decision"] for answer in answers[5:]} == {"decline"}
    assert serve.ask(attempt(2, time=1_709_000_500)) == answers[2], "a retry has the same answer"
    five = [serve.ask(attempt(number, src="another")) for number in range(70, 75)]
    capture = serve.ask(attempt(74, src="another", amount=2, time=1_709_000_300))
    assert capture["score"] != five[-1]["score"], "changed features are decided anew"
    assert "card testing" not in capture["rules"], "it does not count its first copy"

    assert follows("add", "blocked", "mule", "other") == "blocked payer"
    assert follows("remove", "blocked", "mule") != "blocked payer"
    assert follows("rollback") == "blocked payer"
    assert follows("remove", "blocked", "mule", "--until", "2030-01-01") != "blocked payer"
    versions = objects(site, "policy", "list")
    pulled = tmp_path / "pulled.toml"
    command(site, "policy", "pull", "--out", pulled)
    assert versions[-1]["version"] in command(site, "policy", "check", pulled).stdout
    pulled.write_text(pulled.read_text().replace("amount < 5", "amout < 5"))
    refusal = one_message(site.run("policy", "push", pulled, check=False))
    assert "rule 'card testing': `when` names 'amout'" in refusal
    assert "has no list 'blockd'" in one_message(
        site.run("policy", "add", "blockd", "x", check=False)
    )
    assert objects(site, "policy", "list") == versions
    assert "blocked has lost 2" in command(site, "policy", "push", EXAMPLE).stderr
    wait_until(lambda: incomplete() == ["payee_payments"], "the short windows to be complete")


def test_requests_are_checked_and_described(site, payments):
    open_to_all = site.run("serve", "--http-host", "0.0.0.0", check=False)
    assert "Give --token-file" in one_message(open_to_all)
    serve = site.serve(
        "--model", payments.model, "--policy", EXAMPLE, "--deadline-ms", 0, SDGAD_TOKEN="s3cret"
    )
    token = {"Authorization": "Bearer s3cret"}
    wait_until(lambda: "sequencer" in serve.states.get("serve", ""), "the server")
    assert (serve.get("readyz")[0], serve.post(attempt(0), **token)[0]) == (503, 503)
    site.worker("--model", payments.model)
    serve.wait_until_working()
    described = json.loads(serve.get("openapi.json")[1])

    def post(body, route="decisions", headers=token):
        status, found = serve.post(body, route, **headers)
        response = described["paths"][f"/v1/{route}"]["post"]["responses"][str(status)]
        jsonschema.validate(found, described | response["content"]["application/json"]["schema"])
        return status, found

    for headers in {}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Basic s3cret"}:
        assert post(attempt(0), headers=headers)[0] == 401
    for body, status, field in (
        (attempt(0, amount="ten"), 400, "amount"),
        (attempt(0, src=None), 400, "src"),
        (attempt(0, time=time.time() + 86_400), 400, "time"),
        (b"[1]", 400, None),
        (b"", 400, None),
        (attempt(0, note="x" * 300_000), 413, None),
    ):
        found = post(body)
        assert (found[0], found[1]["field"]) == (status, field)
    answers = [post(attempt(number))[1] for number in range(6)]
    assert {(answer["score"], answer["model"]) for answer in answers} == {(None, None)}
    assert [answer["decision"] for answer in answers] == ["approve"] * 5 + ["decline"]
    made_up = post(attempt(6, id=None))[1]["id"]
    assert post({"id": made_up, "label": True}, "labels")[1]["label"] == 1
    assert post({"id": made_up}, "labels")[1]["field"] == "label"
    assert messages(site, site.topics.labels) == [{"id": made_up, "label": True}]
    ids = [json.loads(message.value())["id"] for message in site.scores.wait_for(7)]
    assert sorted(ids) == sorted([made_up, *(answer["id"] for answer in answers)])
    wait_until(lambda: post(attempt(0, time=1000))[1].get("reason") == "past_time", "the time")
    assert serve.metric("sdgad_serve_fallbacks_total") >= 7
    assert serve.terminate() == 0


def test_no_answer_is_lost_to_a_crash_under_load(site, payments):
    site.worker("--model", payments.model, "--policy", EXAMPLE)
    serve = site.serve("--model", payments.model, "--max-requests", 3, *PATIENT)
    records, answers, statuses = payments.records[:1600], {}, set()

    def ask(own):
        for record in own:
            status = None
            while status != 200 and not given_up:
                with suppress(OSError, HTTPException):
                    status, answer = serve.post(record)
                    statuses.add(status)
                time.sleep(0.01 * (status != 200))
            answers[answer["id"]] = answer

    given_up = []
    site.cleanup.callback(given_up.append, True)
    callers = [Thread(target=ask, args=[records[n::8]], daemon=True) for n in range(8)]
    for caller in callers:
        caller.start()
    for count, lose_disk in (300, False), (800, True):
        wait_until(lambda count=count: len(answers) >= count, "answers")
        serve.crash_and_restart(lose_disk)
    for caller in callers:
        caller.join(180)
    assert len(answers) == len(records)
    assert all(answer["policy"] for answer in answers.values()), "it follows the worker's"
    assert statuses == {200, 429, 503}
    for again in map(serve.ask, records[::40]):
        assert again | {"stale": False} == answers[again["id"]] | {"stale": False}
    recorded = {
        (each["id"], each["score"], *outcome(each))
        for each in messages(site, site.topics.decisions)
    }
    assert {(i, each["score"], *outcome(each)) for i, each in answers.items()} <= recorded
    wait_until(lambda: not objects(site, "status")[0]["roles"]["sequencer"]["lag"], "the stream")
    ids = [json.loads(message.value())["id"] for message in site.scores.wait_for(len(records))]
    assert sorted(ids) == sorted(answers)
