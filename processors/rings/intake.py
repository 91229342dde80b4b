"""Copies the input topics into the ring service's own archive, each record once."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import structlog

from processors.rings import metrics
from schemas.inputs import InputSettings
from sdgad_io.archive import tables
from sdgad_io.archive.store import SEGMENT_ROWS, Archive
from sdgad_io.columns import layout_of
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.decoding import Decoded, Decoder
from sdgad_io.kafka.records import Partition, Stored
from sdgad_io.kafka.topics import Topics, require_inputs

Retry = Callable[[Callable[[], Decoded]], Decoded]

log = structlog.get_logger()


class Intake:
    """It leaves dead letters to the sequencer. `retry` runs each decoding."""

    def __init__(
        self, cluster: Cluster, archive: Archive, settings: InputSettings, retry: Retry
    ) -> None:
        self._cluster, self._archive, self._retry = cluster, archive, retry
        self._inputs = Topics.of(cluster.settings).inputs
        self._layout = layout_of(archive.index.mapping, history=1)
        self._decoder = Decoder(archive.index.mapping, self._layout, settings)

    def catch_up(self) -> dict[Partition, int]:
        """Archives all that the topics held when it was called. Returns the offsets after that."""
        cluster, counts = self._cluster, self._cluster.partition_counts()
        require_inputs(counts, self._inputs, "--input-topics")
        ids = cluster.topic_ids(list(self._inputs))
        partitions = [Partition(topic, n) for topic in self._inputs for n in range(counts[topic])]
        ends = cluster.stable_ends(partitions)
        return {p: self._copy(p, f"{ids[p.topic]}:{p.number}", ends[p]) for p in partitions}

    def _copy(self, partition: Partition, key: str, end: int) -> int:
        known = self._archive.index.offsets.get(key)
        if known is not None and known >= end:
            return known
        start = self._cluster.start(partition)
        if known is not None and start > known:
            log.error("Kafka removed records before they were read", partition=str(partition))
        pending: list[pa.Table] = []
        for fetched in self._cluster.read(partition, max(start, known or 0), end):
            # A partition that ran ahead of the others would close windows before they are whole.
            if not (records := [record for record in fetched if record.offset < end]):
                break
            pending.append(self._decode(partition, records))
            if sum(map(len, pending)) >= SEGMENT_ROWS:
                self._append(pending, key, records[-1].offset + 1)
        self._append(pending, key, end)
        return end

    def _decode(self, partition: Partition, records: Sequence[Stored]) -> pa.Table:
        offsets, _, values, _ = zip(*records, strict=True)
        now = time.time_ns() // 1000
        found = self._retry(partial(self._decoder.decode, partition, offsets, values, now))
        if bad := [reject for reject in found.rejects if reject.fault]:
            metrics.BAD.inc(len(bad))
            at = f"{partition}@{bad[0].offset}"
            log.warning("bad interactions", count=len(bad), first=at, error=str(bad[0].fault))
        if late := int(np.sum(found.rows.events["time"] < self._archive.index.swept_until)):
            metrics.LATE.inc(late)
            log.warning("events came after a window of theirs had closed", count=late)
        unknown = np.full(len(found.rows), np.nan)
        return tables.interactions(found.rows, unknown, self._layout, partition, found.offsets)

    def _append(self, pending: list[pa.Table], key: str, offset: int) -> None:
        self._archive.append("interactions", pending, {key: offset})
        metrics.EVENTS.inc(sum(map(len, pending)))
        pending.clear()
