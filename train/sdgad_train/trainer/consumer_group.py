"""The group `PREFIX.trainer`, whose offsets also carry the trainer's heartbeat.

The archive's index holds the offsets that it has reached. The group's offsets follow it, in a
transaction with the labels' dead letters, and so say which of those have been published.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from math import inf

from confluent_kafka import KafkaException, TopicPartition

from sdgad_io.archive.index import Offsets
from sdgad_io.archive.intake import Intake, IntakeBatch
from sdgad_io.archive.store import Archive
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import TRANSACTION_TIMEOUT, TransactionalProducer, stop_if_fenced
from sdgad_io.kafka.records import Partition
from sdgad_io.serializers.rejects import Reject
from sdgad_io.service.liveness import Liveness
from sdgad_io.site.trainer_heartbeat import Heartbeat, trainers_group
from sdgad_io.topics.names import Topics

_HEARTBEAT_EVERY = 30.0  # seconds
_LONGEST_ROUND = 6 * 3600.0  # seconds without a complete catch-up, before it is behind


class TrainerGroup:
    """Making one fences any other trainer of this site."""

    def __init__(self, cluster: Cluster, archive: Archive, liveness: Liveness) -> None:
        self._cluster, self._archive, self._liveness = cluster, archive, liveness
        self._topics, group = Topics(cluster.settings), trainers_group(cluster)
        self.renew_producer()
        cluster.check_group(group)
        # The session's timeout is how long a last heartbeat delays a stop, in an outage.
        self._consumer = cluster.consumer(group_id=group, session_timeout_ms=6000)
        self._committed: dict[str, int] = {}  # by the partition's log
        self._beat_at = -inf

    def renew_producer(self) -> None:
        """After an error."""
        self._transactions = TransactionalProducer(self._cluster, trainers_group(self._cluster))

    def close(self, stopped: bool) -> None:
        """`stopped` tells `sdgad status` to expect no more of the trainer."""
        if stopped:
            self.beat(stopped)
        self._consumer.close()

    def catch_up(self, intake: Intake, reread: bool = False) -> Iterator[IntakeBatch]:
        """Archives all that the topics hold now, and yields each batch once it is committed."""
        ends = intake.end_offsets()
        # After a crash between the two commits, some labels are read again for their dead letters.
        for batch in intake.catch_up(ends, self._offsets(ends), reread):
            # Those of events and of reports are the sequencer's.
            self._commit(batch.offsets, batch.malformed if batch.table == "labels" else [])
            yield batch

    def _offsets(self, ends: Offsets) -> Offsets:
        """A partition that has no offset gets one before it is read, so no crash hides a gap."""
        index, missing = self._archive.index, {}
        new = [TopicPartition(*p) for p in ends if index.log(p).name not in self._committed]
        for found in self._consumer.committed(new, TRANSACTION_TIMEOUT) if new else ():
            partition = Partition(found.topic, found.partition)
            if 0 <= found.offset <= ends[partition]:
                self._committed[index.log(partition).name] = found.offset
            else:
                missing[partition] = index.offset(partition)
        if missing:
            self._commit(missing, [])
        return {partition: self._committed[index.log(partition).name] for partition in ends}

    def _commit(self, offsets: Offsets, dead_letters: list[Reject]) -> None:
        """In one transaction. No offset goes back, even where its records are read again."""
        logs = {partition: self._archive.index.log(partition).name for partition in offsets}
        offsets = {p: max(at, self._committed.get(logs[p], 0)) for p, at in offsets.items()}
        topic, metadata = self._topics.dead_letters, heartbeat(self._liveness).encode()
        with stop_if_fenced("trainer"), self._transactions.open(topic) as producer:
            for reject in dead_letters:
                producer.send(reject.dead_letter(topic))
            places = [TopicPartition(*partition, at, metadata) for partition, at in offsets.items()]
            group = self._consumer.consumer_group_metadata()
            producer.send_offsets_to_transaction(places, group, TRANSACTION_TIMEOUT)
        self._committed |= {logs[partition]: at for partition, at in offsets.items()}

    def beat(self, stopped: bool = False) -> None:
        """On an offset that only dashboards read. No training waits for it, or fails by it."""
        if self._committed and (stopped or time.monotonic() >= self._beat_at + _HEARTBEAT_EVERY):
            self._beat_at, partition = time.monotonic(), Partition(self._topics.interactions, 0)
            metadata = heartbeat(self._liveness, stopped).encode()
            place = TopicPartition(*partition, self._archive.index.offset(partition), metadata)
            with suppress(KafkaException):
                self._consumer.commit(offsets=[place], asynchronous=True)


def heartbeat(liveness: Liveness, stopped: bool = False) -> Heartbeat:
    progress_due = liveness.advanced_at + liveness.timeout + _HEARTBEAT_EVERY
    catch_up_due = liveness.caught_up_at + liveness.pause + _LONGEST_ROUND
    return Heartbeat(liveness.advanced_at, progress_due, catch_up_due, stopped)
