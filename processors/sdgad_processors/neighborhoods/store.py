"""A state partition's `NodeStore`: its table, under what has changed since the last checkpoint."""

import numpy as np

from sdgad_core.events.batch import as_bytes
from sdgad_core.events.layout import Records
from sdgad_core.state.reports import LabelChanges
from sdgad_processors.neighborhoods.seen_ids import SeenIds
from sdgad_processors.neighborhoods.standing_labels import StandingLabels
from sdgad_processors.neighborhoods.table import Change, StateTable
from sdgad_processors.wire.frames import NODE

_BYTES_PER_KEY = 64  # what an uncommitted seen id takes, beside its own bytes
_BYTES_PER_LABEL = 400


class PartitionStore:
    """Make it once the table is restored."""

    def __init__(self, table: StateTable, entry: np.dtype[np.void]) -> None:
        self._table = table
        # A checkpoint spans many batches, so a hot account reaches the changelog once.
        self._changed: dict[int, bytes] = {}  # empty where it is erased
        self._seen = SeenIds(table, entry)
        self._labels = StandingLabels(table)
        self.recall, self.standing_labels = self._seen.recall, self._labels.get
        self.uncommitted_bytes = 0

    def load(self, nodes: list[int]) -> list[bytes | None]:
        changed = self._changed
        stored = iter(self._table.get(_keys([node for node in nodes if node not in changed])))
        return [changed[node] if node in changed else next(stored) for node in nodes]

    def save(self, records: dict[int, bytes], seen: Records, labels: LabelChanges) -> None:
        replaced = filter(None, map(self._changed.get, records))
        self.uncommitted_bytes += sum(map(len, records.values())) - sum(map(len, replaced))
        self.uncommitted_bytes += len(seen) * (seen.itemsize + _BYTES_PER_KEY)
        self.uncommitted_bytes += len(labels.written) * _BYTES_PER_LABEL
        self._changed |= records
        self._seen.add(seen)
        self._labels.save(labels)

    def expire(self, idle_keys: list[bytes]) -> int:
        """Removes those that have not changed meanwhile, and returns how many they are."""
        idle = np.frombuffer(b"".join(idle_keys), NODE).tolist()
        expired = {node: b"" for node in idle if node not in self._changed}
        self._changed |= expired
        self._labels.save(LabelChanges(cleared=list(expired)))
        return len(expired)

    def take_changes(self, number: int, now: int | None, lifetime: int, room: int) -> list[Change]:
        """For a checkpoint, which must write them to the table. The arguments are for `SeenIds`."""
        values = [value or None for value in self._changed.values()]
        changes = list(zip(_keys(list(self._changed)), values, strict=True))
        self._changed, self.uncommitted_bytes = {}, 0
        changes += self._labels.take_changes()
        return changes + self._seen.take_changes(number, now, lifetime, room)


def _keys(nodes: list[int]) -> list[bytes]:
    return as_bytes(np.array(nodes, NODE))
