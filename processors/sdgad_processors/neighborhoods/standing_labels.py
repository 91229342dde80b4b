"""A state partition's standing labels: a key for each id that was reported at each node."""

from collections.abc import Iterator

from sdgad_core.state.reports import NODE_BYTES, LabelChanges, node_key
from sdgad_processors.neighborhoods.table import Change, StateTable

LABELS = b"\xff" * 8 + b"l"  # among the keys of `seen_blocks`, before the recent ones

_MOST_AT_ONCE = 256  # keys


class StandingLabels:
    """The table's, under what has changed since the last checkpoint."""

    def __init__(self, table: StateTable) -> None:
        self._table = table
        self._changed: dict[bytes, dict[bytes, bytes | None]] = {}  # by node

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        stored = self._table.get([LABELS + key for key in keys])
        return [
            self._changed.get(key[:NODE_BYTES], {}).get(key, label)
            for key, label in zip(keys, stored, strict=True)
        ]

    def save(self, labels: LabelChanges) -> int:
        """Returns how many keys that writes or deletes."""
        count = len(labels.written)
        for node in map(node_key, labels.cleared):
            self._changed[node] = dict.fromkeys(self._stored_keys(node))
            count += len(self._changed[node])
        for key, label in labels.written:
            self._changed.setdefault(key[:NODE_BYTES], {})[key] = label
        return count

    def take_changes(self) -> list[Change]:
        changed, self._changed = self._changed, {}
        return [(LABELS + key, label) for own in changed.values() for key, label in own.items()]

    def _stored_keys(self, node: bytes) -> Iterator[bytes]:
        """It looks at few keys at first, since large blocks of ids can follow a node's labels."""
        start = prefix = LABELS + node
        limit = 2
        while True:
            keys = [key for key, _ in self._table.scan(start, limit) if key.startswith(prefix)]
            yield from (key.removeprefix(LABELS) for key in keys)
            if len(keys) < limit:
                return
            start, limit = keys[-1] + b"\0", min(2 * limit, _MOST_AT_ONCE)
