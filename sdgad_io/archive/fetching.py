"""A stretch of a partition, with what its headers say."""

from collections.abc import Iterator
from typing import NamedTuple

from sdgad_io.kafka.cluster import Cluster, header, stored
from sdgad_io.kafka.records import KIND_HEADER, Partition, Stored
from sdgad_io.site import control_records


class Fetched(NamedTuple):
    records: list[Stored]
    kinds: dict[int, bytes]  # by offset, the kind header of each record that has a heeded one


def fetch(cluster: Cluster, partition: Partition, start: int, end: int) -> Iterator[Fetched]:
    """Never past `end`: a partition that ran ahead of the others would show half of a moment."""
    heeded = control_records.are_heeded(partition.topic)
    for messages in cluster.messages(partition, start, end):
        if not (records := [record for record in map(stored, messages) if record.offset < end]):
            return
        marked = zip(records, messages, strict=False) if heeded else ()
        kinds = {r.offset: kind for r, message in marked if (kind := header(message, KIND_HEADER))}
        yield Fetched(records, kinds)
