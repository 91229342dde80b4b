"""Copies events, labels and alerts into the trainer's archive.

The archive's index holds the offsets that it has reached. The group's offsets follow it, in a
transaction with the labels' dead letters, and so say which of those have been published.
"""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from math import inf

import structlog
from confluent_kafka import KafkaException, TopicPartition

from sdgad_io.archive.index import Name
from sdgad_io.archive.intake import Intake, Offsets, Portion
from sdgad_io.archive.store import Archive
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_io.kafka.transactions import TIMEOUT, Transactions, as_the_only
from sdgad_io.serializers.event_decoder import Reject
from sdgad_io.service.liveness import Liveness
from sdgad_io.site.trainer_heartbeat import Heartbeat, trainers_group
from sdgad_io.topics.catalog import Topics, require_inputs, require_topics
from sdgad_train.trainer import metrics
from sdgad_train.trainer.decoders import Decoders

_MAPPED_BY = {
    "interactions": "the mapping",
    "labels": "--label-fields, --labels-are-fraud or --time-unit",
}
_SIGN_EVERY = 30.0  # seconds
_LONGEST_ROUND = 6 * 3600.0  # seconds without a complete catch-up, before it is behind

log = structlog.get_logger()


class TrainerIntake(Intake):
    """Making one fences any other trainer of this site."""

    def __init__(
        self, cluster: Cluster, archive: Archive, decoders: Decoders, pulse: Liveness
    ) -> None:
        super().__init__(cluster, archive, pulse)
        self._decoders = decoders
        self._topics = Topics.of(cluster.settings)
        group = trainers_group(cluster)
        self._transactions = Transactions(cluster, group)
        cluster.check_group(group)
        # The session's timeout is how long a last sign of life delays a stop, in an outage.
        self._group = cluster.consumer(group_id=group, session_timeout_ms=6000)
        self._committed: dict[str, int] = {}  # the group's offsets, by log
        self._tally = Counter[str]()
        self._signed_at = -inf
        pulse.on_advance = self._sign_if_due

    def close(self, stopped: bool = False) -> None:
        """`stopped` tells `sdgad status` to expect no more of the trainer."""
        self._pulse.on_advance = lambda: None
        if stopped:
            self._send(sign_of(self._pulse, stopped))
        self._group.close()

    def catch_up(self, reread: bool = False) -> Counter[str]:
        """Archives all that the topics held when it was called; with `reread`, anew.

        Returns the new rows by table, and the rejects as "bad TABLE".
        """
        topics, decoders, self._tally = self._topics, self._decoders, Counter()
        counts = require_trainers_topics(self._cluster)
        # Labels and alerts are bounded first, so that no event of theirs is left on its topic.
        labels = self.measure({name: counts[name] for name in topics.label_inputs})
        alerts = self.measure({topics.alerts: counts[topics.alerts]})
        events = self.measure_inputs()
        self._join(labels | alerts | events)
        if reread:
            self.rewind([*labels, *events])
        self._settle("interactions", self.copy_events(events, decoders.interactions))
        # After a crash between the two commits, some labels are read again for their rejects.
        told = {partition: self._told(partition) for partition in labels}
        decode = partial(decoders.labels, as_of=self._archive.newest)
        self._settle("labels", self.copy("labels", labels, decode, told))
        self._settle("alerts", self.copy("alerts", alerts, decoders.alerts))
        self._pulse.catch_up()
        return self._tally

    def _join(self, ends: Offsets) -> None:
        """A partition has the group's offset before it is read, so that no crash hides a gap."""
        new = [TopicPartition(*p) for p in ends if self.log(p).name not in self._committed]
        missing = {}
        for found in self._group.committed(new, TIMEOUT) if new else ():
            partition = Partition(found.topic, found.partition)
            if 0 <= found.offset <= ends[partition]:
                self._committed[self.log(partition).name] = found.offset
            else:
                missing[partition] = self.offset(partition)
        if missing:
            self._commit(missing, [])

    def _settle(self, table: Name, portions: Iterable[Portion]) -> None:
        """The group's offsets commit with the dead letters. Those of events are the sequencer's."""
        for portion in portions:
            faulty = [reject for reject in portion.rejects if reject.fault]
            offsets = {p: max(at, self._told(p)) for p, at in portion.offsets.items()}
            self._commit(offsets, faulty if table == "labels" else [])
            self._count(table, portion, faulty)

    def _count(self, table: Name, portion: Portion, faulty: list[Reject]) -> None:
        self._tally.update({table: portion.rows, f"bad {table}": len(faulty)})
        metrics.ARCHIVED.labels(table).inc(portion.rows)
        metrics.MISSED.inc(portion.missed)
        for reject in portion.rejects:
            metrics.REJECTED.labels(
                table, reject.fault.reason if reject.fault else reject.skipped_as
            ).inc()
        if faulty:
            at = f"{faulty[0].partition}@{faulty[0].offset}"
            log.warning(f"bad {table}", count=len(faulty), first=at, error=str(faulty[0].fault))
        if len(faulty) > portion.rows and table in _MAPPED_BY:
            log.warning(
                f"Most {table} are malformed. If the cause is {_MAPPED_BY[table]}, mend that and "
                "start the trainer once with --reread."
            )

    def _commit(self, offsets: Offsets, dead: list[Reject]) -> None:
        topic, sign = self._topics.dead_letters, sign_of(self._pulse).encode()
        with as_the_only("trainer"), self._transactions.open(topic) as producer:
            for reject in dead:
                producer.send(reject.dead_letter(topic))
            places = [TopicPartition(*partition, at, sign) for partition, at in offsets.items()]
            group = self._group.consumer_group_metadata()
            producer.send_offsets_to_transaction(places, group, TIMEOUT)
        self._committed |= {self.log(partition).name: at for partition, at in offsets.items()}

    def _told(self, partition: Partition) -> int:
        return self._committed[self.log(partition).name]

    def _sign_if_due(self) -> None:
        if self._committed and time.monotonic() >= self._signed_at + _SIGN_EVERY:
            self._signed_at = time.monotonic()
            self._send(sign_of(self._pulse))

    def _send(self, sign: Heartbeat) -> None:
        """On an offset that only dashboards read. No training waits for it, or fails by it."""
        partition = Partition(self._topics.interactions, 0)
        if self._committed:
            place = TopicPartition(*partition, self.offset(partition), sign.encode())
            with suppress(KafkaException):
                self._group.commit(offsets=[place], asynchronous=True)


def sign_of(pulse: Liveness, stopped: bool = False) -> Heartbeat:
    progress_due = pulse.advanced_at + pulse.patience + _SIGN_EVERY
    catch_up_due = pulse.caught_up_at + pulse.pause + _LONGEST_ROUND
    return Heartbeat(pulse.advanced_at, progress_due, catch_up_due, stopped)


def require_trainers_topics(cluster: Cluster) -> dict[str, int]:
    topics = Topics.of(cluster.settings)
    ours = [topics.interactions, topics.labels, topics.alerts, topics.dead_letters, topics.models]
    counts = require_topics(cluster, [*ours, topics.sequencer_positions])
    require_inputs(counts, topics.label_inputs, "--label-topics")
    return counts
