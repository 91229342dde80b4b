"""`PREFIX.rings`, which is compacted, and is itself the service's memory of the rings."""

from collections.abc import Callable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from sdgad_core.arrays import Hashes
from sdgad_io.kafka.cluster import Cluster, header
from sdgad_io.kafka.delivery import TransactionalProducer, stop_if_fenced
from sdgad_io.kafka.records import Headers, Partition, ProducerRecord
from sdgad_io.topics.names import Topics
from sdgad_io.values.hashing import Hashing, hash_words
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.rings import RING_SCHEMA_VERSION, Ring

# The time of the last request to forget one of a ring's accounts that it already reflects. An
# account's later events are a new history, and a ring of those stays, even when the disk is lost.
_ERASED_UNTIL_HEADER = "sdgad-heeded"


class RingTopic:
    """Making one fences any other ring service of this site, and then reads the topic."""

    def __init__(self, cluster: Cluster, group: str, bipartite: bool) -> None:
        self._topic, self._bipartite = Topics(cluster.settings).rings, bipartite
        self._transactions = TransactionalProducer(cluster, group)
        self._requests: Mapping[int, int] = {}
        partition = Partition(self._topic, 0)
        read = cluster.messages(partition, 0, cluster.high_watermark(partition))
        latest = {message.key(): message for messages in read for message in messages}
        self.rings: dict[str, Ring] = {}
        self._erased_until: dict[str, int] = {}
        for message in latest.values():
            if value := message.value():
                ring = decode(value, f"{partition}@{message.offset()}")
                until = header(message, _ERASED_UNTIL_HEADER)
                self.rings[ring.id] = ring
                self._erased_until[ring.id] = int(until) if until.isdigit() else 0

    def publish(self, rings: Sequence[Ring], withdrawn: Sequence[str] = ()) -> None:
        """In one transaction."""
        if not (rings or withdrawn):
            return
        erased_until = {r.id: max(self._requests_for(r).values(), default=0) for r in rings}
        with stop_if_fenced("ring service"), self._transactions.open(self._topic) as producer:
            for ring in rings:
                until = erased_until[ring.id]
                headers: Headers | None = {_ERASED_UNTIL_HEADER: str(until)} if until else None
                value = msgspec.json.encode(ring)
                producer.send(ProducerRecord(self._topic, value, ring.id.encode(), 0, headers))
            for id_ in withdrawn:
                producer.send(ProducerRecord(self._topic, None, id_.encode(), 0))
        self.rings |= {ring.id: ring for ring in rings}
        self._erased_until |= erased_until
        for id_ in withdrawn:
            del self.rings[id_], self._erased_until[id_]

    def forget(self, requests: Mapping[int, int], fewest_members: int) -> None:
        """`requests` says when each node was last asked for. A ring left too small is withdrawn."""
        self._requests, changed = requests, []
        for ring in self.rings.values():
            until = self._erased_until[ring.id]
            if gone := {account for account, at in self._requests_for(ring).items() if at > until}:
                changed.append(_without(ring, gone))
        self.publish(
            [ring for ring in changed if len(ring.members) >= fewest_members],
            [ring.id for ring in changed if len(ring.members) < fewest_members],
        )

    def _requests_for(self, ring: Ring) -> dict[tuple[str, str], int]:
        """The time of the request for each of its accounts that has one, by field and name."""
        payees = Hashing.of(self._bipartite).payees
        sides: list[tuple[str, Callable[[Sequence[str]], Hashes]]]
        sides = [("members", hash_words), ("merchants", payees)]
        if self._bipartite and not ring.merchants:  # then its members are of both sides
            sides.append(("members", payees))
        asked: dict[tuple[str, str], int] = {}
        for field, hashes in sides if self._requests else ():
            names = getattr(ring, field)
            for name, node in zip(names, hashes(names).tolist(), strict=True):
                if at := self._requests.get(node):
                    asked[field, name] = max(at, asked.get((field, name), 0))
        return asked


def _without(ring: Ring, gone: set[tuple[str, str]]) -> Ring:
    def kept(names: list[str], field: str) -> list[str]:
        return [name for name in names if (field, name) not in gone]

    return replace(
        ring,
        members=kept(ring.members, "members"),
        merchants=kept(ring.merchants, "merchants"),
        new_accounts=kept(ring.new_accounts, "members"),
        new_merchants=kept(ring.new_merchants, "merchants"),
    )


class _RingVersion(msgspec.Struct):
    schema_version: int


def decode(value: bytes, place: str) -> Ring:
    try:
        found = msgspec.json.decode(value, type=_RingVersion).schema_version
        if found != RING_SCHEMA_VERSION:
            raise UserError(
                f"{place} has format {found}; this version reads {RING_SCHEMA_VERSION}."
            )
        return msgspec.json.decode(value, type=Ring)
    except (ValueError, RecursionError) as error:
        raise UserError(f"The record at {place} is no ring: {error}.") from error
