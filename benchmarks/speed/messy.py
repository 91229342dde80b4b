"""Traffic with retries, and traffic that reaches Kafka some time after it happens."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from benchmarks.speed.bench import Bench, Figures
from benchmarks.speed.ours import start
from benchmarks.speed.workloads import Workload

_RETRIED, _RETRY_AFTER = 0.2, 2
_LEARNING = 30  # seconds
_SOONEST, _LATEST = 0.05, 5

Delays = Callable[[np.random.Generator, int], np.ndarray]
DELAYS: dict[str, Delays] = {
    "none": lambda _, size: np.zeros(size),
    "uniform": lambda random, size: random.uniform(_SOONEST, _LATEST, size),
    "a long tail": lambda random, size: random.lognormal(-1.5, 1, size).clip(_SOONEST, _LATEST),
}


@dataclass(frozen=True)
class Retried(Workload):
    """A fifth of the payments come again under their ids, stamped 2 s later."""

    @cached_property
    def records(self) -> list[tuple[bytes, bytes]]:
        field, random, sent = self.mapping.time, np.random.default_rng(0), []
        for key, value in self._keyed():
            record = msgspec.json.decode(value)
            sent.append((record[field], key, value))
            if random.random() < _RETRIED:
                record[field] += _RETRY_AFTER
                sent.append((record[field], key, msgspec.json.encode(record)))
        return [(key, value) for _, key, value in sorted(sent, key=lambda each: each[0])]


def lateness(bench: Bench, workload: Workload, seconds: int, rate: int, delays: Delays) -> Figures:
    """The workload's events happen now, at `rate`, and each is sent after its delay."""
    mapping, records = workload.mapping, workload.records[: rate * (_LEARNING + seconds)]
    made = np.arange(len(records)) / rate
    due = made + delays(np.random.default_rng(0), len(records))
    with bench.site() as site:
        site.environment["SDGAD_EMIT_SCORES"] = "true"
        (worker,) = start(site, workload).values()
        topic, producer = site.environment["SDGAD_INPUT_TOPICS"], site.cluster.producer(linger_ms=5)
        producer.list_topics(topic)
        began = time.time()
        for n in np.argsort(due).tolist():
            time.sleep(max(began + due[n] - time.time(), 0))
            key, value = records[n]
            record = msgspec.json.decode(value) | {
                mapping.id: n,
                mapping.time: began + made[n].item(),
            }
            producer.produce(topic, msgspec.json.encode(record), key)
        assert producer.flush(60) == 0
        scores = [msgspec.json.decode(m.value()) for m in site.scores.wait_for(len(records))]
        window = worker.metric("sdgad_reorder_window_seconds")
    late = np.array([int(score["id"]) for score in scores if score["late"]])
    return {
        "late per 1,000 in the first 30 s": np.sum(late < rate * _LEARNING)
        / rate
        / _LEARNING
        * 1000,
        "late per 1,000 after that": np.sum(late >= rate * _LEARNING) / rate / seconds * 1000,
        "the window at the end, ms": 1000 * window,
    }
