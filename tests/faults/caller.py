"""Asks a `serve` for as long as faults last, about accounts that the file does not have."""

import threading
from contextlib import suppress
from http.client import HTTPException
from random import Random

import pandas as pd
import pyarrow as pa

from sdgad_io.files.writing import write_table
from tests.kafka.harness.site import backtest, wait_until

_PAUSE = 0.1  # seconds


class Caller:
    """It sends each payment until it has an answer, so its scores must be the backtest's."""

    def __init__(self, site, known, timeout):
        self._site, self._known, self._timeout = site, known, timeout
        self._times = sorted(pd.read_csv(known.file, usecols=["time"])["time"])
        self._scores = site.scores.values
        self.serve = site.serve("--model", known.model, "--deadline-ms", 600_000)
        self.payments, self.answers, self._statuses = [], [], set()
        self.turn = threading.Lock()  # held while it asks
        self._enough, self._given_up = threading.Event(), threading.Event()
        site.cleanup.callback(self._given_up.set)
        self._thread = threading.Thread(target=self._call, daemon=True)
        self._thread.start()

    def wait_for_answers(self):
        """Returns one to a request that was sent after this call."""
        enough = len(self.answers) + 2

        def answered():
            assert self.serve.process.poll() is None, self.serve.log[-3000:]
            assert self._statuses <= {200, 503}
            return len(self.answers) >= enough

        wait_until(answered, "answers", self._timeout)
        return self.answers[-1]

    def finish(self, file):
        """Writes its payments there. Returns what is known with them, and the answers by id."""
        wait_until(lambda: not self.wait_for_answers()["stale"], "a fresh answer", self._timeout)
        self._enough.set()
        self._thread.join(self._timeout)
        for payment, answer in list(zip(self.payments, self.answers, strict=True))[-200::10]:
            assert self.serve.ask(payment) | {"stale": 0} == answer | {"stale": 0}
        assert self.serve.terminate() == 0
        write_table(pa.Table.from_pylist(self.payments), file)
        known, answers = self._known, {answer["id"]: answer for answer in self.answers}
        expected = backtest(file, known.model, file.with_suffix(".scores.csv"))
        assert max(abs(answers[i]["score"] - score) for i, (score, _) in expected.items()) <= 1e-5
        copies = self._site.committed(self._site.topics.interactions)
        both = known._replace(records=known.records + copies, expected=known.expected | expected)
        return both, answers

    def _call(self):
        random = Random(0)
        while not self._enough.wait(_PAUSE):
            self.payments.append(payment := self._payment(random))
            while not self._ask(payment):
                if self._given_up.wait(_PAUSE):
                    return

    def _ask(self, payment):
        with self.turn, suppress(OSError, HTTPException):
            status, answer = self.serve.post(payment)
            self._statuses.add(status)
            self.answers += [answer] * (status == 200)
            return status == 200

    def _payment(self, random):
        """It keeps up with the stream's time, and its payee outgrows a history."""
        reached = self._times[
            min(max(len(self._scores) - len(self.answers), 0), len(self._times) - 1)
        ]
        return {
            "id": f"served-{len(self.payments)}",
            "src": f"guest-{random.randrange(5)}",
            "dst": random.choice(["stall", "stall", f"guest-{random.randrange(5)}"]),
            "time": max(int(reached), self.payments[-1]["time"] + 1 if self.payments else 0),
            "amount": round(random.expovariate(0.02), 2),
            "category": random.choice(["cafe", "grocery"]),
            "device": f"kiosk-{random.randrange(3)}",
            "card": f"gift-{random.randrange(9)}",
        }
