"""How requests to forget outlive the site that took them.

`PREFIX.erasures` keeps them for ever, and a rebuild reads its predecessor's as one more input.
It notes that on its own, so the next rebuild finds every earlier one. Requests are not copied
forward, because each topic must stay in time order for the merge.
"""

from collections.abc import Iterable, Iterator

import structlog

from sdgad_io.kafka.auth.refusals import Refused
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import deliver
from sdgad_io.kafka.records import KIND_HEADER, Outgoing, Partition
from sdgad_io.kafka.scanning import scan
from sdgad_io.site import control_records
from sdgad_io.topics.catalog import Topics
from sdgad_io.topics.checks import ABSENT
from sdgad_io.values.hashing import Account

_FOLLOWS = b"follows "  # and then an earlier site's topic

log = structlog.get_logger()


def inherit_erasures(cluster: Cluster, inputs: Iterable[str]) -> tuple[str, ...]:
    """The earlier sites' topics to heed. An `OLD.interactions` among `inputs` names such a site."""
    own, found = Topics.of(cluster.settings).erasures, cluster.partition_counts()
    noted = _followed(cluster, own)
    parents = {
        f"{topic.removesuffix('.interactions')}.erasures"
        for topic in inputs
        if topic.endswith(".interactions")
    }
    earlier = parents.union(noted, *(_followed(cluster, name) for name in parents & found.keys()))
    earlier.discard(own)
    for topic in sorted(earlier - found.keys()):
        log.warning(
            f"{topic} {ABSENT}, so accounts that an earlier site forgot can come back. "
            f"`sdgad topics create --prefix {topic.removesuffix('.erasures')}` makes it. "
            "If no site had that prefix, nothing is wrong."
        )
    # A user's own topic may merely be named like a site's.
    if news := sorted(earlier - noted - (parents - found.keys())):
        notes = (Outgoing(own, None, None, 0, {KIND_HEADER: _FOLLOWS + t.encode()}) for t in news)
        deliver(cluster, own, notes)
    return tuple(sorted(earlier & found.keys()))


def erasure_topics(cluster: Cluster) -> set[str]:
    """Those that any sequencer of this site has inherited."""
    noted = _followed(cluster, Topics.of(cluster.settings).erasures)
    return noted & cluster.partition_counts().keys() if noted else noted


def unkept_requests(cluster: Cluster) -> list[Outgoing]:
    """For a site that has no `PREFIX.erasures` yet: those that `PREFIX.interactions` still has."""
    topics, found = Topics.of(cluster.settings), cluster.partition_counts()
    if topics.erasures in found or topics.interactions not in found:
        return []
    try:
        return [
            Outgoing(topics.erasures, None, None, 0, {KIND_HEADER: mark}, timestamp=timestamp)
            for mark, timestamp in _marks(cluster, topics.interactions)
            if isinstance(control_records.requested(mark), Account)
        ]
    except Refused as refusal:
        log.warning(f"{refusal} So repeat every `sdgad forget`, or a rebuild may undo it.")
        return []


def _followed(cluster: Cluster, topic: str) -> set[str]:
    return {
        mark.removeprefix(_FOLLOWS).decode(errors="replace")
        for mark, _ in _marks(cluster, topic)
        if mark.startswith(_FOLLOWS)
    }


def _marks(cluster: Cluster, topic: str) -> Iterator[tuple[bytes, int]]:
    """The kind header and the timestamp of each tombstone that has one."""
    partition = Partition(topic, 0)
    for message in scan(
        cluster, partition, cluster.start(partition), cluster.stable_end(partition)
    ):
        if not message.value():
            mark = dict(message.headers() or ()).get(KIND_HEADER)
            if isinstance(mark, bytes):
                yield mark, message.timestamp()[1]
