"""How long scores stop when the worker that holds a large state is lost."""

import json
import time
from datetime import datetime

import psutil

from benchmarks.speed.bench import Bench, Figures, peak_bytes
from benchmarks.speed.ours import wait_for_scores
from benchmarks.speed.workloads import Workload
from tests.kafka.harness.site import Site, Worker, wait_until

_HELD_BACK = 2000  # events for each takeover
_RESTORED = "sdgad_records_restored_total"


class Takeovers:
    """Each run restores the same state, from a changelog that the broker may be compacting."""

    def __init__(self, bench: Bench, site: Site, workload: Workload, runs: int) -> None:
        self._bench, self._site, self._records = bench, site, workload.records
        self._scored = len(self._records) - 2 * runs * _HELD_BACK
        site.environment |= {"SDGAD_SESSION_TIMEOUT_S": "10", "SDGAD_STANDBYS": "1"}
        site.worker("--role", "sequencer", "--model", workload.model)
        self._scorer = site.worker("--role", "scorer", "--model", workload.model)
        first = _holder(site).wait_until_working()
        bench.publish(site, self._records[: self._scored])
        wait_for_scores(self._scorer, self._scored)
        assert first.terminate() == 0

    def run(self) -> Figures:
        owner = _holder(self._site)
        figures = {"onto an empty disk, s": self._resume(owner, since=0)}
        figures["changelog records"] = owner.metric(_RESTORED)
        figures["peak memory, MB"] = peak_bytes(psutil.Process(owner.process.pid)) / 1e6
        standby = _holder(self._site).wait_until_working()
        copied = 0.0
        while not copied or copied < standby.metric(_RESTORED):
            copied = standby.metric(_RESTORED)
            time.sleep(3)
        owner.kill()
        figures["with a standby, s"] = self._resume(standby, since=time.time())
        assert standby.terminate() == 0
        return figures

    def _resume(self, successor: Worker, since: float) -> float:
        """Seconds from the successor's assignment until a score comes."""
        scorer, scored = self._scorer, self._scored
        self._scored += _HELD_BACK
        self._bench.publish(self._site, self._records[scored : self._scored])
        wait_until(lambda: scorer.metric("sdgad_events_scored_total") > scored, "a score", 600)
        now = time.time()
        wait_for_scores(scorer, self._scored)
        return now - min(at for at in _assignments(successor) if at > since)


def _holder(site: Site) -> Worker:
    return site.worker("--role", "neighborhoods")


def _assignments(worker: Worker) -> list[float]:
    lines = map(json.loads, worker.log.splitlines())
    times = (line["timestamp"] for line in lines if line["event"] == "assigned")
    return [datetime.fromisoformat(at).timestamp() for at in times]
