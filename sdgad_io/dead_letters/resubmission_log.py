"""Which dead letters have been resubmitted. A receipt commits with the records that it covers.

A group's offsets would not do: they expire, and cannot say that only some letters were chosen.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from functools import cache, partial
from math import inf

import msgspec

from sdgad_io.kafka.cluster import NO_TOPIC_ID, Cluster
from sdgad_io.kafka.records import Partition, ProducerRecord
from sdgad_io.kafka.scanning import scan
from sdgad_io.site.versioned import VersionedRecord, decode_versioned
from sdgad_io.topics.names import Topics

FORMAT_VERSION = 1

_BLOCK = 4096  # offsets to a bit set, so that millions of letters take little memory


class _Receipt(VersionedRecord):
    topic_id: str  # a dead-letter topic that is made anew uses the same offsets again
    partition: int
    offsets: list[int]


class ResubmissionLog:
    """As they were when it was made. Only who has `fenced` all writers can wait for the last."""

    def __init__(self, cluster: Cluster, fenced: bool = False) -> None:
        topics = Topics(cluster.settings)
        self._partition = Partition(topics.resubmissions, 0)
        self._topic_id = cluster.topic_ids([topics.dead_letters]).get(
            topics.dead_letters, NO_TOPIC_ID
        )
        oldest = cache(partial(_oldest_letter, cluster))
        self._blocks = defaultdict[tuple[int, int], int](int)
        end = (cluster.high_watermark if fenced else cluster.stable_end)(self._partition)
        name = f"A receipt in {self._partition}"
        for message in scan(cluster, self._partition, 0, end):
            receipt = decode_versioned(message.value() or b"", _Receipt, FORMAT_VERSION, name)
            if NO_TOPIC_ID in (receipt.topic_id, self._topic_id):
                # A receipt that is older than every letter is for others, whatever their offsets.
                ours = message.timestamp()[1] >= oldest(receipt.partition)
            else:
                ours = receipt.topic_id == self._topic_id
            for offset in receipt.offsets if ours else ():
                self._blocks[receipt.partition, offset // _BLOCK] |= 1 << offset % _BLOCK

    def contains(self, partition: int, offset: int) -> bool:
        return bool(self._blocks.get((partition, offset // _BLOCK), 0) >> offset % _BLOCK & 1)

    def receipt(self, partition: int, offsets: Sequence[int]) -> ProducerRecord:
        """A letter is in one receipt at most, so keys never repeat, and compaction keeps all."""
        receipt = _Receipt(FORMAT_VERSION, self._topic_id, partition, list(offsets))
        key = f"{self._topic_id}:{partition}:{offsets[0]}".encode()
        return ProducerRecord(self._partition.topic, msgspec.json.encode(receipt), key, 0)


def _oldest_letter(cluster: Cluster, number: int) -> float:
    """Its timestamp, or infinity if that partition has none."""
    partition = Partition(Topics(cluster.settings).dead_letters, number)
    if number >= cluster.partition_counts()[partition.topic]:
        return inf
    start, end = cluster.start(partition), cluster.stable_end(partition)
    with closing(scan(cluster, partition, start, end)) as letters:
        return next((letter.timestamp()[1] for letter in letters), inf)
