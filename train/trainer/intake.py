"""Copies the topics into the archive, each record once.

The archive's index holds the offsets that it has reached. The group's offsets follow it, in a
transaction with the labels' dead letters, and so say which of those have been published.
"""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import structlog
from confluent_kafka import TopicPartition

from sdgad_io.archive.index import Name
from sdgad_io.archive.store import SEGMENT_ROWS, Archive
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.decoding import Reject
from sdgad_io.kafka.records import Partition, Stored
from sdgad_io.kafka.topics import Topics, require_inputs, require_topics
from sdgad_io.kafka.transactions import TIMEOUT, Transactions, as_the_only
from train.trainer import metrics
from train.trainer.decoders import Decoders, Rows

_MAX_PENDING_BYTES = 64 << 20
_MAPPED_BY = {"interactions": "the mapping", "labels": "--label-fields or --time-unit"}

Decode = Callable[[Partition, Sequence[Stored]], Rows]
Retry = Callable[[Callable[[], Rows]], Rows]

log = structlog.get_logger()


@dataclass
class _Pending:
    tables: list[pa.Table] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    offsets: dict[Partition, int] = field(default_factory=dict)  # the next to read
    records: int = 0
    size: int = 0

    def add(self, rows: Rows) -> None:
        self.tables.append(rows.table)
        self.rejects += rows.rejects
        self.records += len(rows.table) + len(rows.rejects)
        self.size += rows.table.nbytes + sum(len(reject.value) for reject in rows.rejects)

    @property
    def full(self) -> bool:
        return self.records >= SEGMENT_ROWS or self.size >= _MAX_PENDING_BYTES


class Intake:
    """Making one fences any other trainer of this site. After a Kafka error, make another.

    `retry` runs each decoding, and may wait out a Schema Registry's outage.
    """

    def __init__(
        self, cluster: Cluster, archive: Archive, decoders: Decoders, retry: Retry = operator.call
    ) -> None:
        self._retry = retry
        self._cluster = cluster
        self._archive = archive
        self._decoders = decoders
        self._topics = Topics.of(cluster.settings)
        group = f"{cluster.settings.prefix}.trainer"
        self._transactions = Transactions(cluster, group)
        cluster.check_group(group)
        self._group = cluster.consumer(group_id=group)
        self._topic_ids: dict[str, str] = {}
        self._committed: dict[str, int] = {}  # the group's offsets, keyed as the archive's are
        self._tally = Counter[str]()

    def close(self) -> None:
        self._group.close()

    def catch_up(self, reread: bool = False) -> Counter[str]:
        """Archives all that the topics held when it was called; with `reread`, anew.

        Returns the new rows by table, and the rejects as "bad TABLE".
        """
        topics, self._tally = self._topics, Counter()
        counts = require_trainers_topics(self._cluster)
        self._topic_ids = self._cluster.topic_ids(
            [*topics.inputs, *topics.label_inputs, topics.alerts]
        )

        def ends(names: Sequence[str]) -> dict[Partition, int]:
            partitions = [Partition(name, n) for name in names for n in range(counts[name])]
            return {partition: self._cluster.stable_end(partition) for partition in partitions}

        # Labels and alerts are bounded first, so that no event of theirs is left on its topic.
        labels, alerts, events = (
            ends(topics.label_inputs),
            ends([topics.alerts]),
            ends(topics.inputs),
        )
        self._join([*labels, *alerts, *events])
        if reread:
            self._archive.rewind({self._key(p): self._cluster.start(p) for p in (*labels, *events)})
        self._copy("interactions", events, self._decoders.interactions)
        self._copy("labels", labels, partial(self._decoders.labels, as_of=self._archive.newest))
        self._copy("alerts", alerts, self._decoders.alerts)
        return self._tally

    def _join(self, partitions: list[Partition]) -> None:
        """A partition gets both its offsets before it is read, so that no crash hides a gap."""
        known = self._archive.index.offsets
        if starts := {
            self._key(p): self._cluster.start(p) for p in partitions if self._key(p) not in known
        }:
            self._archive.append("interactions", [], starts)
        new = [TopicPartition(*p) for p in partitions if self._key(p) not in self._committed]
        missing = {}
        for found in self._group.committed(new, TIMEOUT) if new else ():
            partition = Partition(found.topic, found.partition)
            if found.offset >= 0:
                self._committed[self._key(partition)] = found.offset
            else:
                missing[partition] = self._archived(partition)
        if missing:
            self._commit(missing, [])

    def _copy(self, table: Name, ends: dict[Partition, int], decode: Decode) -> None:
        pending = _Pending()
        for partition, end in ends.items():
            archived, committed = self._archived(partition), self._committed[self._key(partition)]
            if min(archived, committed) >= end:
                continue
            # After a crash between the two commits, some labels are read again for their rejects.
            start = min(archived, committed) if table == "labels" else archived
            told = committed if table == "labels" else start
            self._check_retained(partition, archived)
            for records in self._cluster.read(partition, start, end):
                rows, rejects = self._retry(partial(decode, partition, records))
                if records[0].offset < archived:
                    rows = rows.filter(pc.field("offset") >= archived)
                rows = rows.append_column("log", pa.repeat(self._key(partition), len(rows)))
                pending.add(Rows(rows, [reject for reject in rejects if reject.offset >= told]))
                pending.offsets[partition] = records[-1].offset + 1
                end = max(end, records[-1].offset + 1)
                if pending.full:
                    self._flush(table, pending)
                    pending = _Pending()
            pending.offsets[partition] = end
        if pending.offsets:
            self._flush(table, pending)

    def _flush(self, table: Name, pending: _Pending) -> None:
        # 1. The rows and the archive's own offsets become durable.
        reached = {self._key(p): max(at, self._archived(p)) for p, at in pending.offsets.items()}
        self._archive.append(table, pending.tables, reached)
        self._tally[table] += (rows := sum(map(len, pending.tables)))
        metrics.ARCHIVED.labels(table).inc(rows)
        # 2. The group's offsets commit with the dead letters. Those of events are the sequencer's.
        faulty = [reject for reject in pending.rejects if reject.fault]
        offsets = {p: max(at, self._committed[self._key(p)]) for p, at in pending.offsets.items()}
        self._commit(offsets, faulty if table == "labels" else [])

        self._tally[f"bad {table}"] += len(faulty)
        for reject in pending.rejects:
            metrics.REJECTED.labels(
                table, reject.fault.reason if reject.fault else reject.skipped_as
            ).inc()
        if faulty:
            at = f"{faulty[0].partition}@{faulty[0].offset}"
            log.warning(f"bad {table}", count=len(faulty), first=at, error=str(faulty[0].fault))
        if len(faulty) > rows and table in _MAPPED_BY:
            log.warning(
                f"Most {table} are malformed. If the cause is {_MAPPED_BY[table]}, mend that and "
                "start the trainer once with --reread."
            )

    def _commit(self, offsets: dict[Partition, int], dead: list[Reject]) -> None:
        topic = self._topics.dead_letters
        with as_the_only("trainer"), self._transactions.open(topic) as producer:
            for reject in dead:
                producer.send(reject.dead_letter(topic))
            places = [TopicPartition(*partition, at) for partition, at in offsets.items()]
            group = self._group.consumer_group_metadata()
            producer.send_offsets_to_transaction(places, group, TIMEOUT)
        self._committed |= {self._key(partition): at for partition, at in offsets.items()}

    def _check_retained(self, partition: Partition, archived: int) -> None:
        """Stopping would bring nothing back, and would lose more."""
        if (missed := self._cluster.start(partition) - archived) > 0:
            metrics.MISSED.inc(missed)
            log.error(
                "Kafka removed records before they were archived",
                partition=str(partition),
                offsets=missed,
            )

    def _archived(self, partition: Partition) -> int:
        return self._archive.index.offsets[self._key(partition)]

    def _key(self, partition: Partition) -> str:
        return f"{self._topic_ids[partition.topic]}:{partition.number}"


def require_trainers_topics(cluster: Cluster) -> dict[str, int]:
    topics = Topics.of(cluster.settings)
    ours = [topics.interactions, topics.labels, topics.alerts, topics.dead_letters, topics.models]
    counts = require_topics(cluster, [*ours, topics.sequencer_positions])
    require_inputs(counts, topics.inputs, "--input-topics")
    require_inputs(counts, topics.label_inputs, "--label-topics")
    return counts
