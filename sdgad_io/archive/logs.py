"""The run of offsets that a partition's records belong to. A topic made anew starts another."""

from collections.abc import Mapping
from itertools import count

from sdgad_io.archive.index import Index, Log
from sdgad_io.kafka.records import Partition


def first_log(partition: Partition) -> str:
    return f"{partition.topic}:{partition.number}"


def log_of(index: Index, partition: Partition, topic_id: str | None, end: int) -> Log:
    """A broker may have no topic ids, or gain them. Then only a shrunken partition is a new one."""
    known = index.logs.get(str(partition))
    if known is None and (name := f"{topic_id}:{partition.number}") in index.offsets:
        known = Log(name, topic_id)  # as format 1 named them
    if known and index.offsets[known.name] <= end:
        ids = {known.topic_id, topic_id} - {None}
        if len(ids) <= 1:
            return Log(known.name, topic_id or known.topic_id, known.overlap)
    return Log(_unused(first_log(partition), index.offsets), topic_id, overlap=end)


def _unused(name: str, taken: Mapping[str, int]) -> str:
    names = (f"{name}:{n}" if n else name for n in count())
    return next(name for name in names if name not in taken)
