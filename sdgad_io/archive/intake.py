"""Copies topics into an archive, each record once. The trainer and the ring service both use it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import structlog
from confluent_kafka import KafkaException
from numpy.typing import ArrayLike, NDArray

from sdgad_io.archive import tables
from sdgad_io.archive.clocks import Clocks
from sdgad_io.archive.erasure import Erasures, requests_in
from sdgad_io.archive.fetching import Fetched, fetch
from sdgad_io.archive.index import Log, Name
from sdgad_io.archive.logs import log_of
from sdgad_io.archive.store import SEGMENT_ROWS, Archive
from sdgad_io.archive.upgrade import recall_requests
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import WARMING_HEADER, Partition, Stored
from sdgad_io.serializers.event_decoder import Reject
from sdgad_io.service.liveness import Liveness
from sdgad_io.site import control_records
from sdgad_io.topics.catalog import Topics, require_inputs

_MAX_PENDING_BYTES = 64 << 20

Offsets = dict[Partition, int]

log = structlog.get_logger()


class DecodedRows(NamedTuple):
    table: pa.Table
    rejects: list[Reject]
    restamped: ArrayLike = ()  # the rows that bear their arrival time, which moves no clock


Decode = Callable[[Partition, Sequence[Stored]], DecodedRows]


@dataclass
class Portion:
    """What becomes durable at once."""

    tables: list[pa.Table] = field(default_factory=list)
    requests: list[pa.Table] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    offsets: Offsets = field(default_factory=dict)  # the next to read
    missed: int = 0  # offsets that Kafka removed before they were read
    _records: int = 0
    _size: int = 0

    @property
    def rows(self) -> int:
        return sum(map(len, self.tables))

    @property
    def full(self) -> bool:
        return self._records >= SEGMENT_ROWS or self._size >= _MAX_PENDING_BYTES

    def add(self, rows: DecodedRows) -> None:
        self.tables.append(rows.table)
        self.rejects += rows.rejects
        self._records += len(rows.table) + len(rows.rejects)
        self._size += rows.table.nbytes + sum(len(reject.value) for reject in rows.rejects)


class Intake:
    """After an error, make another."""

    def __init__(self, cluster: Cluster, archive: Archive, pulse: Liveness) -> None:
        self._cluster, self._archive, self._pulse = cluster, archive, pulse
        self.erasures = Erasures(archive)
        self._advance()

    def measure(self, counts: Mapping[str, int]) -> Offsets:
        """Where these topics end now. A new partition gets its offset before it is read."""
        cluster, archive = self._cluster, self._archive
        partitions = [Partition(topic, n) for topic, count in counts.items() for n in range(count)]
        ids = cluster.topic_ids(list(counts))
        try:
            ends = cluster.stable_ends(partitions)
        except KafkaException:  # one by one, each waits for its leader
            ends = {partition: cluster.stable_end(partition) for partition in partitions}
        index = archive.index
        logs = {p: log_of(index, p, ids.get(p.topic), ends[p]) for p in partitions}
        if changed := {str(p): it for p, it in logs.items() if it != index.logs.get(str(p))}:
            new = {
                it.name: cluster.start(p) for p, it in logs.items() if it.name not in index.offsets
            }
            archive.commit(logs=index.logs | changed, offsets=index.offsets | new)
        return {partition: ends[partition] for partition in partitions}

    def measure_inputs(self) -> Offsets:
        """The same for the site's inputs, and for its lasting copy of the requests to forget."""
        topics, counts = Topics.of(self._cluster.settings), self._cluster.partition_counts()
        require_inputs(counts, topics.inputs, "--input-topics")
        names = (*topics.inputs, topics.erasures)
        return self.measure({name: counts[name] for name in names if name in counts})

    def log(self, partition: Partition) -> Log:
        return self._archive.index.logs[str(partition)]

    def offset(self, partition: Partition) -> int:
        """The next to archive."""
        return self._archive.index.offsets[self.log(partition).name]

    def rewind(self, partitions: Sequence[Partition]) -> None:
        """So that all that Kafka holds of them is archived anew."""
        self._archive.rewind({self.log(p).name: self._cluster.start(p) for p in partitions})

    def copy_events(self, ends: Offsets, decode: Decode) -> Iterator[Portion]:
        """As `copy`, less the events that the sequencer finds too old, and the forgotten ones."""
        archive, topics = self._archive, Topics.of(self._cluster.settings)
        others = (p for p in ends if p.topic not in (topics.interactions, topics.erasures))
        self.erasures.inherited = [self.log(partition).name for partition in others]
        if archive.index.requests_unread:
            recall_requests(self._cluster, archive, self.erasures, ends, self._pulse.advance)
        clocks = Clocks(archive.index)
        # Requests first, so that little is written only to be erased.
        ends = dict(
            sorted(ends.items(), key=lambda end: not control_records.are_heeded(end[0].topic))
        )
        yield from self.copy("interactions", ends, decode, clocks=clocks)
        if clocks.tails:
            archive.commit(recent=clocks.merged(), tails={})
        self.erasures.carry_out()

    def copy(
        self,
        table: Name,
        ends: Offsets,
        decode: Decode,
        told: Offsets | None = None,
        clocks: Clocks | None = None,
    ) -> Iterator[Portion]:
        """Yields each portion once it is durable.

        Rejects are given from the offsets in `told`, even where the rows are archived already.
        """
        portion = Portion()
        for partition, end in ends.items():
            archived = self.offset(partition)
            untold = told[partition] if told else archived
            if (start := min(archived, untold)) >= end:
                continue
            portion.missed += self._missed(partition)
            held, name = self._held(table, partition), self.log(partition).name
            for fetched in fetch(self._cluster, partition, start, end):
                records = fetched.records
                decoded = self._pulse.when_schemas_come(partial(decode, partition, records))
                if clocks:
                    decoded = _timely(decoded, partition, fetched, clocks)
                    requests = requests_in(*fetched, self._archive.index.mapping.bipartite)
                    portion.requests.append(tables.with_origin(requests, name, records))
                rows, rejects, _ = decoded
                if records[0].offset < archived:
                    rows = rows.filter(pc.field("offset") >= archived)
                if len(held):
                    found = tables.fingerprints(rows)
                    rows = rows.filter(held.take(held.searchsorted(found), mode="clip") != found)
                rejects = [reject for reject in rejects if reject.offset >= untold]
                portion.add(DecodedRows(tables.with_origin(rows, name, records), rejects))
                portion.offsets[partition] = records[-1].offset + 1
                self._advance()
                if portion.full:
                    yield self._flush(table, portion, clocks)
                    portion = Portion()
            portion.offsets[partition] = end
        if portion.offsets:
            yield self._flush(table, portion, clocks)

    def _flush(self, table: Name, portion: Portion, clocks: Clocks | None) -> Portion:
        self.erasures.note(portion.requests)
        if portion.tables:
            portion.tables = [self.erasures.screen(table, pa.concat_tables(portion.tables))]
        reached = {self.log(p).name: max(at, self.offset(p)) for p, at in portion.offsets.items()}
        tails = clocks.tails if clocks else self._archive.index.tails
        self._archive.append(table, portion.tables, reached, tails=dict(tails))
        return portion

    def _held(self, table: Name, partition: Partition) -> NDArray[np.int64]:
        """The fingerprints of rows that may come again, as from a mirror on another cluster."""
        found = [np.empty(0, np.int64)]
        if self.offset(partition) < self.log(partition).overlap:
            ours = tables.came_from(partition)
            for segment in self._archive.segments(table):
                if self._archive.read(segment, ["topic", "partition"]).filter(ours):
                    found.append(tables.fingerprints(self._archive.read(segment).filter(ours)))
        return np.sort(np.concatenate(found))

    def _missed(self, partition: Partition) -> int:
        """Stopping would bring nothing back, and would lose more."""
        if missed := max(self._cluster.start(partition) - self.offset(partition), 0):
            log.error(
                "Kafka removed records before they were archived",
                partition=str(partition),
                offsets=missed,
            )
        return missed

    def _advance(self) -> None:
        self._pulse.rows = sum(segment.rows for segment in self._archive.index.segments)
        self._pulse.advance()


def _timely(
    rows: DecodedRows, partition: Partition, fetched: Fetched, clocks: Clocks
) -> DecodedRows:
    timed = np.delete(np.arange(len(rows.table)), np.array(rows.restamped, np.intp))
    offsets = rows.table["offset"].to_numpy()[timed]
    warming = [offset for offset, kind in fetched.kinds.items() if kind == WARMING_HEADER[1]]
    times = tables.microseconds(rows.table["time"])[timed]
    if not (faults := clocks.advance(partition, times, np.isin(offsets, warming))):
        return rows
    behind = [Reject(partition, int(offsets[row]), b"", fault) for row, fault in faults.items()]
    timely = np.delete(np.arange(len(rows.table)), timed[list(faults)])
    return DecodedRows(rows.table.take(timely), rows.rejects + behind)
