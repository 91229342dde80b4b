"""How far each role has come, from its positions on Kafka. No worker need be running."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import structlog
from confluent_kafka import KafkaError, KafkaException
from msgspec import Struct

from processors.positions import (
    SCORERS_SKIPS,
    AnyPosition,
    InputPosition,
    Position,
    SequencerPosition,
)
from schemas.settings import KafkaSettings
from sdgad_io.kafka import position_records
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_io.kafka.remembered import connect
from sdgad_io.kafka.scanning import first_offset, last_value
from sdgad_io.kafka.topic_checks import ABSENT
from sdgad_io.kafka.topics import Topics, require_inputs, require_topics
from sdgad_io.registry import Registry

_AT_ONCE = 8  # partitions, each of which takes a few round trips

log = structlog.get_logger()


class PartitionStatus(Struct, frozen=True):
    topic: str
    partition: int
    offset: int  # the oldest that is still needed
    lag: int | None  # unknown where the topic cannot be seen
    lost: bool  # the topic no longer holds `offset`


class RoleStatus(Struct, frozen=True):
    lag: int | None  # in records for the sequencer, and in batches for the others
    partitions: list[PartitionStatus]

    @classmethod
    def of(cls, partitions: Iterable[PartitionStatus]) -> "RoleStatus":
        ordered = sorted(partitions, key=lambda p: (p.topic, p.partition))
        lags = [p.lag for p in ordered if p.lag is not None]
        return cls(sum(lags) if len(lags) == len(ordered) else None, ordered)


class Status(Struct, frozen=True, kw_only=True):
    """This is `sdgad status --json`. Fields may be added, but never renamed or removed."""

    started: bool
    live_model: str | None
    shadow_model: str | None
    scored: int
    late: int
    alerts: int
    withheld: int
    dead_letters: dict[str, int]
    skipped: dict[str, int]
    roles: dict[str, RoleStatus]


def read_status(given: KafkaSettings) -> Status:
    cluster = connect(given)
    topics = Topics.of(cluster.settings)
    places = [topics.sequencer_positions, topics.neighborhoods_positions, topics.scorer_positions]
    sources = [topics.interactions, topics.frames, topics.contexts]
    counts = require_topics(cluster, [*places, *sources, topics.models])
    require_inputs(counts, given.input_topics or (), "--input-topics")
    pointers = Registry(cluster).pointers

    with ThreadPoolExecutor(_AT_ONCE) as threads:

        def read_all(topic: str) -> list[Position | None]:
            partitions = [Partition(topic, number) for number in range(counts[topic])]
            return list(threads.map(partial(_position, cluster, Position), partitions))

        # Against the stream's direction, so that no role seems to be ahead of its source.
        scorers, states = (
            read_all(topics.scorer_positions),
            read_all(topics.neighborhoods_positions),
        )
        sequencer = _position(cluster, SequencerPosition, Partition(topics.sequencer_positions, 0))
        cut = sequencer.batch if sequencer else 0

        def downstream(source: str, found: Sequence[Position | None], stride: int) -> RoleStatus:
            """Each partition takes every `stride`-th batch."""

            def one(number: int) -> PartitionStatus:
                at = found[number] or Position(batch=number % stride, offset=0)
                partition = Partition(source, number)
                held = cluster.start(partition) <= at.offset <= cluster.stable_end(partition)
                lag = len(range(at.batch, cut, stride))
                return PartitionStatus(source, number, at.offset, lag, not held)

            return RoleStatus.of(threads.map(one, range(len(found))))

        inputs = _inputs(cluster, counts, sequencer.inputs if sequencer else [])
        behind = threads.map(partial(_input_status, cluster, counts), inputs, inputs.values())
        roles = {
            "sequencer": RoleStatus.of(behind),
            "neighborhoods": downstream(topics.frames, states, 1),
            "scorer": downstream(topics.contexts, scorers, len(scorers)),
        }

    totals = sum((Counter(at.totals) for at in scorers if at), Counter[str]())
    skipped = Counter(sequencer.skipped if sequencer else {})
    skipped += Counter({kind: totals[kind] for kind in SCORERS_SKIPS})
    return Status(
        started=sequencer is not None,
        live_model=pointers.live,
        shadow_model=pointers.shadow,
        scored=totals["scored"],
        late=totals["late"],
        alerts=totals["alerts"],
        withheld=totals["withheld"],
        dead_letters=sequencer.dead_letters if sequencer else {},
        skipped=dict(skipped),
        roles=roles,
    )


def _position(cluster: Cluster, kind: type[AnyPosition], at: Partition) -> AnyPosition | None:
    value = last_value(cluster, at)
    return position_records.decode(value, kind) if value else None


def _inputs(
    cluster: Cluster, counts: Mapping[str, int], stored: Sequence[InputPosition]
) -> dict[Partition, InputPosition | None]:
    names = set(Topics.of(cluster.settings).inputs)
    if cluster.settings.input_topics is None:  # format 1 does not tell present from retired
        names |= {at.topic for at in stored}
    for name in sorted(names - counts.keys()):
        log.warning(f"The site reads {name}, which {ABSENT}.")
    unread = dict.fromkeys(Partition(t, n) for t in names for n in range(counts.get(t, 0)))
    return unread | {Partition(at.topic, at.partition): at for at in stored if at.topic in names}


def _input_status(
    cluster: Cluster, counts: Mapping[str, int], partition: Partition, at: InputPosition | None
) -> PartitionStatus:
    if at and partition.number >= counts.get(partition.topic, 0):
        return PartitionStatus(*partition, at.oldest, None, partition.topic in counts)
    start, end = cluster.start(partition), cluster.stable_end(partition)
    at = at or InputPosition(*partition, passed=start)
    waiting_from = min(max(at.passed, start), end)
    try:
        # Transactions' markers and aborted records have offsets too, but are no work.
        waiting_from = first_offset(cluster, partition, waiting_from, end)
    except KafkaException as error:
        # One who may watch the site need not be allowed to read the payments.
        if error.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise
    lost = at.oldest < start or at.passed > end
    return PartitionStatus(*partition, at.oldest, end - waiting_from + len(at.held), lost)
