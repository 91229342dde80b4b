"""How long scores stop when the worker that holds a large state is lost."""

import json
import time
from datetime import datetime

from benchmarks.speed.bench import Bench, Figures
from benchmarks.speed.ours import wait_for_scores
from benchmarks.speed.workloads import Workload
from tests.kafka.site import Site, Worker, wait_until

_HELD_BACK = 2000  # events for each takeover


def restoring(bench: Bench, workload: Workload) -> Figures:
    """The changelog is not yet compacted, so each account is read as often as it was written."""
    records, built = workload.records, len(workload.records) - 2 * _HELD_BACK
    with bench.site() as site:
        site.environment |= {"SDGAD_SESSION_TIMEOUT_S": "10", "SDGAD_STANDBYS": "1"}
        site.worker("--role", "sequencer", "--model", workload.model)
        scorer = site.worker("--role", "scorer", "--model", workload.model)
        first = _holder(site).wait_until_working()
        bench.publish(site, records[:built])
        wait_for_scores(scorer, built)
        assert first.terminate() == 0

        def resume(successor: Worker, scored: int, since: float) -> float:
            """Seconds from the successor's assignment until a score comes."""
            bench.publish(site, records[scored : scored + _HELD_BACK])
            wait_until(lambda: scorer.metric("sdgad_events_scored_total") > scored, "a score", 600)
            now = time.time()
            wait_for_scores(scorer, scored + _HELD_BACK)
            return now - min(at for at in _assignments(successor) if at > since)

        second = _holder(site)
        figures = {"onto an empty disk, s": resume(second, built, 0)}
        restored = second.metric("sdgad_records_restored_total")
        third = _holder(site).wait_until_working()
        wait_until(lambda: third.metric("sdgad_records_restored_total") >= restored, "copies", 600)
        second.kill()
        figures["with a standby, s"] = resume(third, built + _HELD_BACK, time.time())
        return figures | {"changelog records": restored}


def _holder(site: Site) -> Worker:
    return site.worker("--role", "neighborhoods")


def _assignments(worker: Worker) -> list[float]:
    lines = map(json.loads, worker.log.splitlines())
    times = (line["timestamp"] for line in lines if line["event"] == "assigned")
    return [datetime.fromisoformat(at).timestamp() for at in times]
