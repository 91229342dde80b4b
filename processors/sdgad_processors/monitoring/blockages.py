"""The problems that offsets show. `status` looks for them once, and a worker all the time."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from confluent_kafka import KafkaException
from prometheus_client import Gauge

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_processors.runtime.role import Role
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.problems import Problem

# Seconds for which a transaction must stay open. A stream processor commits far sooner.
LASTING = 5.0

UNCOMMITTED = Gauge(
    "sdgad_uncommitted_offsets", "Input that waits behind producers' open transactions."
)


class BlockageMonitor:
    def __init__(self, roles: Sequence[Role], cluster: Cluster, changelog: str) -> None:
        self._roles = roles
        self._cluster = cluster
        self._changelog = changelog
        self._open_since: dict[tuple[Partition, int], float] = {}  # by its first offset
        self.problems: list[Problem] = []

    def check(self, now: float) -> None:
        with suppress(KafkaException, UserError):  # the roles report a lasting one
            self.problems = [found for role in self._roles for found in self._of_role(role, now)]

    def _of_role(self, role: Role, now: float) -> Iterator[Problem]:
        # The starts come first, since consumed frames are deleted meanwhile.
        starts = {partition: self._cluster.start(partition) for partition in role.acknowledged()}
        lost = {p.topic for p, at in role.acknowledged().items() if at < starts.get(p, 0)}
        yield from (offset_lost(role.name, topic) for topic in lost)
        if role.name == "sequencer":
            yield from self._open_transactions(list(starts), now)
        elif role.name == "neighborhoods":
            logs = (Partition(self._changelog, partition.number) for partition in starts)
            if any(map(self._cluster.start, logs)):
                yield changelog_cut(self._changelog)

    def _open_transactions(self, inputs: Sequence[Partition], now: float) -> list[Problem]:
        waits = {partition: uncommitted(self._cluster, partition) for partition in inputs}
        UNCOMMITTED.set(sum(map(len, waits.values())))
        held = [(partition, offsets.start) for partition, offsets in waits.items() if offsets]
        self._open_since = {place: self._open_since.get(place, now) for place in held}
        lasting = [p for (p, _), since in self._open_since.items() if now - since >= LASTING]
        return open_transactions({partition: waits[partition] for partition in lasting})


def uncommitted(cluster: Cluster, partition: Partition) -> range:
    """The offsets from the oldest open transaction on, which no subscriber can read yet."""
    end = cluster.high_watermark(partition)  # first, or whatever arrived meanwhile would count
    return range(cluster.stable_end(partition), end)


def await_commits(cluster: Cluster, waits: dict[Partition, range]) -> dict[Partition, range]:
    """Those that are no further after `LASTING`. A record's timestamp may be its event's time."""
    deadline = time.monotonic() + LASTING
    while waits and time.monotonic() < deadline:
        time.sleep(0.1)
        waits = {p: held for p, held in waits.items() if cluster.stable_end(p) == held.start}
    return waits


def open_transactions(waits: dict[Partition, range]) -> list[Problem]:
    by_topic = Counter[str]()
    for partition, offsets in waits.items():
        by_topic[partition.topic] += len(offsets)
    return [
        Problem(
            "open_transaction",
            topic,
            f"A producer's transaction on {topic} has been open for over {LASTING:g} seconds. "
            f"{offsets:,} offsets wait behind it, and their events may turn out late.",
        )
        for topic, offsets in by_topic.items()
    ]


def offset_lost(role: str, topic: str) -> Problem:
    message = f"{topic} no longer holds an offset that the {role} needs, so it cannot go on."
    return Problem("offset_lost", topic, message)


def changelog_cut(topic: str) -> Problem:
    message = (
        f"{topic} has lost its start, so no worker can restore from it. Keep the neighborhoods' "
        "disks, and rebuild the site."
    )
    return Problem("changelog_cut", topic, message)
