"""Asks the brokers how much input waits. A role that is held up does not fetch, or know."""

from collections.abc import Callable, Mapping, Sequence

from confluent_kafka import KafkaException
from prometheus_client import Gauge

from sdgad_io.kafka.records import Partition
from sdgad_processors.runtime.owner import STALLED_AFTER
from sdgad_processors.runtime.role import Role

LAG = Gauge("sdgad_lag_offsets", "How far the last checkpoint is behind the input.", ["role"])
KAFKA_UP = Gauge("sdgad_kafka_up", "1 if the brokers answered the last question about lag.")

Ends = Callable[[Sequence[Partition]], Mapping[Partition, int]]


class LagMonitor:
    def __init__(self, roles: Sequence[Role], stable_ends: Ends) -> None:
        self._roles = roles
        self._stable_ends = stable_ends
        self._unfed_since: dict[tuple[Partition, int], float] = {}
        # An owner has long been asking for records that its broker says it has.
        self.starved = False

    def check(self, now: float) -> None:
        reached = {role.name: role.acknowledged() for role in self._roles}
        requests = [request for role in self._roles for request in role.requests().items()]
        # With no partition of its own, it still learns whether Kafka answers.
        asked = [p for offsets in reached.values() for p in offsets]
        try:
            ends = self._stable_ends(asked or [Partition(self._roles[0].sources[0], 0)])
        except KafkaException:
            ends = {}
            KAFKA_UP.set(0)
        else:
            KAFKA_UP.set(1)
            for name, offsets in reached.items():
                LAG.labels(name).set(sum(max(ends[p] - at, 0) for p, at in offsets.items()))
        unfed = [(partition, at) for partition, at in requests if ends.get(partition, 0) > at]
        self._unfed_since = {request: self._unfed_since.get(request, now) for request in unfed}
        self.starved = now - min(self._unfed_since.values(), default=now) > STALLED_AFTER
