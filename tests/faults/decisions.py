"""The fleet's policy, how it changes, and what each of its versions must decide."""

import json
from itertools import groupby

import numpy as np
import tomli_w

from sdgad_core.bundle.manifest import read_manifest
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.policies.decider import Decider
from sdgad_io.registry.policies import PolicyRegistry
from sdgad_io.site.definition import find_site
from sdgad_io.values.hashing import hash_words
from sdgad_schemas.policy import ACTIONS
from tests.kafka.harness.commands import command
from tests.policies import rule, window

_WINDOWS = {
    "visits": window("dst", "2d"),
    "takings": window("dst", "3d", "sum(amount)"),
    "payers": window("dst", "2d", "distinct(src)"),
    "kinds": window("src", "12d", "distinct(category)"),
    "cards": window("device", "5d", "distinct(card)"),
    "frauds": window("dst", "30d", "reports"),
}
# A window that is off by one changes whether its rule matches.
_RULES = [
    rule("blocked"),
    rule("flagged AND amount < 20", "approve"),
    rule("frauds >= 1", "review", holdout=0.3),
    rule("cards >= 2", "challenge"),
    *(rule(f"{name} % 4 = 3", shadow=True) for name in ("visits", "payers", "kinds", "frauds")),
    rule("takings % 10 >= 9", shadow=True),
]
_BRIEF, _BRIEF_COMPLETE_AFTER = window("dst", "2h"), 3 * 3600 * 10**6


class Policies:
    """Every version has the same windows, but for a brief one that comes and goes."""

    def __init__(self, site, known):
        self._site = site
        self._payers = sorted({json.loads(record)["src"] for record in known.records[:2000]})
        self.history = []  # the live versions
        self._push(_WINDOWS, _RULES)

    def change(self):
        """In turn: a list grows, a rule and its window come, and those two go again."""
        number = len(self.history)
        if number % 3 == 1:
            self._command("add", "blocked", *self._payers[number::50])
        elif number % 3 == 2:
            brief = rule("brief % 2 = 1", "challenge", f"brief {number}")
            self._push(_WINDOWS | {"brief": _BRIEF}, [brief, *_RULES])
        else:
            self._command("rollback")

    def windows(self):
        return tuple(dict.fromkeys(w for v in self.history for w in self._decider(v).needs))

    def lasting(self):
        return self._decider(self.history[0]).needs

    def assert_followed(self, batches, known, answers):
        """Each score and answer, under the version that it names. Returns the decisions by id."""
        messages = (json.loads(message.value()) for message in self._site.scores.values)
        scores = {each["id"]: each for each in messages}
        assert scores.keys() == known.expected.keys(), "scores are lost"
        for id_, answer in answers.items():
            assert _outcome(scores[id_]) == _outcome(answer), "the stream overrules an answer"
        deciders = {version: self._decider(version) for version in set(self.history)}
        threshold, windows, events = read_manifest(known.model).threshold, self.windows(), []
        by_hash = dict(zip(hash_words(list(scores)).tolist(), scores, strict=True))
        for batch in batches:
            ids = [by_hash[each] for each in batch.events["id"].tolist()]
            values, expected = np.array([known.expected[id_][0] for id_ in ids]), {}
            for version, decider in deciders.items():
                made = decider.decide(batch, windows, values, threshold, text=None)
                expected[version] = made.actions.tolist(), decider.names(made.matched)
            for row, (id_, time) in enumerate(zip(ids, batch.events["time"], strict=True)):
                actions, names = expected[version := scores[id_]["policy"]]
                events.append((time, id_, (ACTIONS[actions[row]], list(names[row]), version)))

        streamed = [event for event in events if event[1] not in answers]
        for own in streamed, [event for event in events if event[1] in answers]:
            self._assert_in_turn(own)
        compared = set()
        for version, run in groupby(streamed, lambda event: event[2][2]):
            run = list(run)
            complete = run[0][0] + _BRIEF_COMPLETE_AFTER * ("brief" in deciders[version].windows)
            for time, id_, outcome in run:
                if time >= complete:
                    assert _outcome(scores[id_]) == outcome, "decisions are changed"
                    compared.update(outcome[1])
        untested = {each["name"] for each in _RULES} - compared
        assert not untested, untested
        for _, id_, (action, rules, version) in events:
            if id_ in answers and "brief" in deciders[version].windows:
                lasting = {each["name"] for each in _RULES}
                assert lasting & set(answers[id_]["rules"]) == lasting & set(rules)
            elif id_ in answers:
                assert _outcome(answers[id_]) == (action, rules, version), "answers are changed"
        return {id_: score["decision"] for id_, score in scores.items()}

    def _assert_in_turn(self, events):
        """Versions never interleave. Events of one instant may lie on both sides of a change."""
        instants = (list(same) for _, same in groupby(events, lambda event: event[0]))
        versions = [v for v, _ in groupby(same[0][2][2] for same in instants if len(same) == 1)]
        remaining = iter(self.history)
        assert all(version in remaining for version in versions), (versions, self.history)
        assert versions[-1] == self.history[-1]

    def _push(self, windows, rules):
        lists = {"blocked": {"field": "src", "values": ["guest-0"]}}
        file = self._site.folder / "policy.toml"
        file.write_text(tomli_w.dumps({"lists": lists, "windows": windows, "rules": rules}))
        self._command("push", file)

    def _command(self, *words):
        command(self._site, "policy", *words)
        # With a new client, since an old one goes on waiting for a broker that is dead.
        self._registry = PolicyRegistry(cluster := Cluster(self._site.cluster.settings))
        self._registry.refresh(cluster.high_watermark(self._registry.partition))
        self.history.append(self._registry.pointers.live)

    def _decider(self, version):
        site = find_site(self._site.cluster)
        return Decider(self._registry.policy(version), site.mapping, site.layout, site.hashing)


def assert_recorded(site, answers):
    """Every answer is on the topic, and every other match once. An alert has what was answered."""
    scores, recorded, alerts = (
        list(map(json.loads, site.committed(topic)))
        for topic in (site.topics.scores, site.topics.decisions, site.topics.alerts)
    )
    matched = [(s["id"], *_outcome(s)) for s in scores if s["rules"] and s["id"] not in answers]
    streamed = [(each["id"], *_outcome(each)) for each in recorded if not each["served"]]
    assert sorted(streamed) == sorted(matched), "decisions are lost or repeated"
    served = [each for each in recorded if each["served"]]
    assert {each["id"] for each in served} == answers.keys(), "answers are lost"
    for each in served + [alert for alert in alerts if alert["id"] in answers]:
        answer = answers[each["id"]]
        assert (_outcome(each), each["reasons"]) == (_outcome(answer), answer["reasons"])
        assert each["served"]
        assert abs(each["score"] - answer["score"]) <= 1e-5


def _outcome(message):
    return message["decision"], message["rules"], message["policy"]
