"""`sdgad serve` on a core of its own, asked at a fixed rate. All else shares the other cores."""

import json
import os
import select
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from benchmarks.speed.bench import CORES, OWN_CORE, Bench, Figures, cpu_seconds, hold_to, peak_bytes
from benchmarks.speed.ours import wait_for_scores
from benchmarks.speed.workloads import Workload
from tests.kafka.harness.site import Serve, Site, wait_until

_SETTLING = 2  # seconds at the start, which are left out
_CONNECTIONS = 250
_OTHER_CORES = set(CORES[:-1]) or OWN_CORE
_EMPTY = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
_POST = b"POST /v1/decisions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"


class Served:
    """A site that has seen all of a workload but its last events, which are then asked about."""

    def __init__(self, site: Site, serve: Serve, requests: Sequence[bytes]) -> None:
        self._site, self._serve, self._bodies = site, serve, iter(requests)
        self._process = psutil.Process(serve.process.pid)

    def decisions(self, rate: int, seconds: int) -> Figures:
        bodies = list(islice(self._bodies, count := rate * (seconds + _SETTLING)))
        assert len(bodies) == count, "the workload has run out"
        figures, answers = self._offer([_POST % (len(body), body) for body in bodies], rate)
        for name, mark in ("stale", b'"stale":true'), ("without a score", b'"score":null'):
            figures[f"{name}, %"] = 100 * sum(mark in answer for answer in answers) / count
        approved = sum(b'"decision":"approve"' in answer for answer in answers)
        return figures | {"not approved, %": 100 - 100 * approved / count}

    def empty_route(self, rate: int, seconds: int) -> Figures:
        return self._offer([_EMPTY] * (rate * (seconds + _SETTLING)), rate)[0]

    def _offer(self, requests: list[bytes], rate: int) -> tuple[Figures, list[bytes]]:
        cpu, began = cpu_seconds(self._process), time.monotonic()
        waits, answers = offer(self._serve.port, requests, rate)
        load = (cpu_seconds(self._process) - cpu) / (time.monotonic() - began)
        waits = waits[rate * _SETTLING :] * 1000
        figures = {
            f"p{share:g}, ms": float(np.percentile(waits, share)) for share in (50, 99, 99.9)
        }
        refused = sum(not answer.startswith(b"HTTP/1.1 200") for answer in answers)
        figures |= {"refused, %": 100 * refused / len(answers), "its core in use, %": 100 * load}
        return figures | {"peak memory, MB": peak_bytes(self._process) / 1e6}, answers


def offer(port: int, requests: list[bytes], rate: int) -> tuple[np.ndarray, list[bytes]]:
    """Each wait runs from when its request was due, so a sender that falls behind hides nothing."""
    waits, answers = np.empty(len(requests)), [b""] * len(requests)
    with ExitStack() as connections:
        address = "127.0.0.1", port
        idle = [
            connections.enter_context(socket.create_connection(address))
            for _ in range(_CONNECTIONS)
        ]
        busy: dict[socket.socket, int] = {}
        began, sent = time.monotonic(), 0
        while busy or sent < len(requests):
            while idle and sent < len(requests) and time.monotonic() >= began + sent / rate:
                (connection := idle.pop()).sendall(requests[sent])
                busy[connection], sent = sent, sent + 1
            pause = began + sent / rate - time.monotonic() if idle and sent < len(requests) else 1
            for connection in select.select(list(busy), [], [], max(pause, 0))[0]:
                answers[number := busy[connection]] += connection.recv(65_536)
                if answers[number].endswith(b"}"):
                    waits[number] = time.monotonic() - began - number / rate
                    del busy[connection]
                    idle.append(connection)
    return waits, answers


@contextmanager
def served(bench: Bench, workload: Workload, policy: Path, asked: int) -> Iterator[Served]:
    with bench.site() as site:
        site.run("policy", "push", policy)
        worker = site.worker("--model", workload.model).wait_until_working()
        values = [value for _, value in workload.records]
        site.send(site.topics.interactions, values[:-asked])
        wait_for_scores(worker, len(values) - asked)
        serve = site.serve("--model", workload.model).wait_until_working()
        hold_to(psutil.Process(serve.process.pid), OWN_CORE)
        # The worker would have its own machine, so here it yields to the broker and the caller.
        hold_to(process := psutil.Process(worker.process.pid), _OTHER_CORES)
        for thread in process.threads():
            os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))
        os.sched_setaffinity(0, _OTHER_CORES)
        yield Served(site, serve, values[-asked:])


def between_replicas(
    bench: Bench, workload: Workload, policy: Path, gap_ms: int, *flags: str
) -> Figures:
    """One payer's attempts go to two replicas in turn. How many earlier ones does each miss?"""
    with bench.site() as site:
        site.run("policy", "push", policy)
        site.worker("--model", workload.model, *flags)
        replicas = [site.serve("--model", workload.model) for _ in range(2)]
        for replica in replicas:
            replica.wait_until_working()
        bursts, attempts = 10, 30
        for burst in range(bursts):
            began = time.monotonic()
            for number in range(attempts):
                time.sleep(max(began + number * gap_ms / 1000 - time.monotonic(), 0))
                fields = {"src": f"card-{burst}", "dst": "shop", "time": time.time(), "amount": 1}
                replicas[number % 2].ask(fields | {"id": f"{burst}-{number}"})
        wait_until(
            lambda: len(site.committed(site.topics.decisions)) == bursts * attempts, "the record"
        )
        decisions = map(json.loads, site.committed(site.topics.decisions))
        seen = {each["id"]: each["windows"]["tries"] for each in decisions}
    tries = np.array([[seen[f"{b}-{n}"] for n in range(attempts)] for b in range(bursts)])
    missed = (np.arange(attempts) - tries)[:, attempts // 2 :]
    return {
        "earlier attempts missed, mean": float(missed.mean()),
        "earlier attempts missed, most": float(missed.max()),
        "first declined attempt, of one replica's 6": float(
            np.mean((tries >= 5).argmax(axis=1) + 1)
        ),
    }
