"""Asks the brokers how much input waits. A role that is held up does not fetch, or know."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

from confluent_kafka import KafkaException

from sdgad_io.kafka.records import Partition
from sdgad_processors.runtime import metrics
from sdgad_processors.runtime.background import repeating
from sdgad_processors.runtime.owner import STALLED_AFTER
from sdgad_processors.runtime.role import Role

_PAUSE = 5.0  # seconds

Ends = Callable[[Sequence[Partition]], Mapping[Partition, int]]


class LagWatch:
    def __init__(self, roles: Sequence[Role], stable_ends: Ends) -> None:
        self._roles = roles
        self._stable_ends = stable_ends
        self._unfed_since: dict[tuple[Partition, int], float] = {}
        # An owner has long been asking for records that its broker says it has.
        self.starved = False

    def in_background(self) -> AbstractContextManager[None]:
        return repeating("lag", lambda: self.look(time.monotonic()), _PAUSE, at_once=True)

    def look(self, now: float) -> None:
        reached = {role.name: role.acknowledged() for role in self._roles}
        requests = [request for role in self._roles for request in role.requests().items()]
        # With no partition of its own, it still learns whether Kafka answers.
        asked = [p for offsets in reached.values() for p in offsets]
        try:
            ends = self._stable_ends(asked or [Partition(self._roles[0].sources[0], 0)])
        except KafkaException:
            ends = {}
            metrics.KAFKA_UP.set(0)
        else:
            metrics.KAFKA_UP.set(1)
            for name, offsets in reached.items():
                metrics.LAG.labels(name).set(sum(max(ends[p] - at, 0) for p, at in offsets.items()))
        unfed = [(partition, at) for partition, at in requests if ends.get(partition, 0) > at]
        self._unfed_since = {request: self._unfed_since.get(request, now) for request in unfed}
        self.starved = now - min(self._unfed_since.values(), default=now) > STALLED_AFTER
