"""Gives a field that the site has gained to every event that the workers may have read it in.

The archive can be ahead of the sequencer, as while that restarts with the new setting, and can
learn of the change after it. So it goes back to where it last saw the sequencer without the field.
"""

from msgspec import Struct

from sdgad_io.archive.index import Sequenced
from sdgad_io.archive.store import Archive
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_io.kafka.scanning import last_value
from sdgad_io.site import position_records
from sdgad_io.site.definition import KINDS, Site
from sdgad_io.topics.names import Topics
from sdgad_schemas.settings.mapping import InputMapping


class _Input(Struct):
    topic: str
    partition: int
    passed: int


class _Position(Struct):
    site: Site
    inputs: list[_Input] = []


def follow_growth(cluster: Cluster, archive: Archive) -> None:
    """Call it before each catch-up."""
    place = Partition(Topics(cluster.settings).sequencer_positions, 0)
    if (value := last_value(cluster, place)) is None:
        return
    position = position_records.decode(value, _Position, f"A position in {place}")
    index, fields = archive.index, _fields(archive.index.mapping)
    if _fields(position.site.mapping) != fields:
        return
    passed = {Partition(at.topic, at.partition): at.passed for at in position.inputs}
    logs = {p: index.log(p).name for p in passed if str(p) in index.logs}
    if (last := index.sequenced).offsets and last.fields < fields:
        # What Kafka has removed stays as it is.
        starts = {p: max(last.offsets.get(logs[p], passed[p]), cluster.start(p)) for p in logs}
        archive.rewind({p: start for p, start in starts.items() if start < index.offset(p)})
    if (now := Sequenced(fields, {name: passed[p] for p, name in logs.items()})) != last:
        archive.commit(sequenced=now)


def _fields(mapping: InputMapping) -> int:
    return sum(len(getattr(mapping, kind)) for kind in KINDS)
