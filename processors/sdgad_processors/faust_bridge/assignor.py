"""The sequencer's assignor. Faust's spreads partitions over members; a merge needs them all."""

from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)

_ACTIVE = b"active"


class SingleOwnerAssignor(AbstractPartitionAssignor):  # type: ignore[misc]
    """Gives every partition to one member, by preference the one that has them."""

    name = "sdgad-single-owner"
    version = 0

    def __init__(self) -> None:
        self._active = False

    def metadata(self, topics: Iterable[str]) -> Any:
        claim = _ACTIVE if self._active else b""
        return ConsumerProtocolMemberMetadata(self.version, list(topics), claim)

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        owner = min(members, key=lambda member: (members[member].user_data != _ACTIVE, member))
        everything = [
            (topic, sorted(cluster.partitions_for_topic(topic) or ()))
            for topic in members[owner].subscription
        ]
        return {
            member: ConsumerProtocolMemberAssignment(
                self.version, everything if member == owner else [], b""
            )
            for member in members
        }

    def on_assignment(self, assignment: Any) -> None:
        self._active = bool(assignment.partitions())
