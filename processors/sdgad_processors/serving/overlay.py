"""Answered payments, laid over the copy of the state until the changelog shows them.

The stream takes a second or so to make a payment state, and a burst must see itself before that.
So a node with *pending* payments has a record here: the copy's, advanced through them. When the
copy's changes, those that it now holds are pending no more, and the rest are applied anew.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from cachetools import TTLCache

from sdgad_core.events.batch import Batch, as_bytes, join
from sdgad_core.events.layout import NO_NODE, Layout, Records, Repeat, widened
from sdgad_core.events.operations import Operation
from sdgad_core.events.updates import NodeUpdates, split
from sdgad_core.state.advance import advance
from sdgad_core.state.deduplication import KEY_BYTES, seen_ids
from sdgad_core.state.records import last_active
from sdgad_core.state.reports import LabelChanges
from sdgad_processors.serving.state import StateCopy

AGE_LIMIT = 900.0  # seconds
_MOST_PENDING = 100_000
_BEHIND_AFTER = 30.0  # seconds: well beyond the longest reorder window and a checkpoint
_IDENTITY = 25  # an entry starts with its id, counterparty, time and direction


class _Pending(NamedTuple):
    number: int
    event: Records  # [1]
    role: int
    identity: bytes


class Overlay:
    """A `NodeStore` that only reads the state."""

    def __init__(self, state: StateCopy, layout: Layout, clock: Callable[[], float]) -> None:
        self._state, self._clock = state, clock
        self._records: dict[int, bytes] = {}
        self._pending: dict[int, list[_Pending]] = {}  # by node, oldest first
        self._ages = deque[tuple[int, int, float]]()  # each one's number, node and time of laying
        self._laid = 0
        self._seen = TTLCache[bytes, Records](_MOST_PENDING, AGE_LIMIT, clock)
        self._loaded: list[int] = []
        self._saved: dict[int, bytes] = {}
        self._lost_at = -np.inf
        self.hold(layout)

    def __len__(self) -> int:
        return len(self._pending)

    def hold(self, layout: Layout) -> None:
        """From now on, events have this one. It has all the fields of the one before."""
        self.layout = layout
        self._state.hold(layout)

    @property
    def behind(self) -> bool:
        """Whether the stream is slow to take payments in. Asking also drops those past a limit."""
        now, ages = self._clock(), self._ages
        while ages:
            number, node, laid_at = ages[0]
            if (pending := self._pending.get(node)) and pending[0].number == number:
                if now - laid_at < AGE_LIMIT and len(ages) <= _MOST_PENDING:
                    break
                self._keep(node, pending[1:])
                self._lost_at = now
            ages.popleft()
        return now - self._lost_at < _BEHIND_AFTER or bool(
            ages and now - ages[0][2] > _BEHIND_AFTER
        )

    def observe(self, events: Records) -> Batch:
        """Their contexts. A payment that is known already is seen without itself."""
        layout, now = self.layout, self._clock()
        updates = _split(layout, events)
        contexts, entries, _ = advance(layout, updates, self, rescoring=True)
        new = (contexts["repeat"] == Repeat.NONE) & (updates.nodes != NO_NODE) & ~updates.self_loops
        nodes, identities, roles = (
            updates.nodes.tolist(),
            as_bytes(updates.entries),
            len(layout.roles),
        )
        for place in np.flatnonzero(new).tolist():
            node, (row, role) = nodes[place], divmod(place, roles)
            pending = _Pending(
                self._laid, events[row : row + 1], role, identities[place][:_IDENTITY]
            )
            self._pending.setdefault(node, []).append(pending)
            self._ages.append((self._laid, node, now))
            self._records[node] = self._saved[node]
            self._laid += 1
        return Batch(events, contexts.reshape(-1, roles), entries)

    def rebase(self, changed: Mapping[int, bytes | None]) -> None:
        """The copy has these new records. One that is None was erased, with all its payments."""
        unsure = []
        for node in changed.keys() & self._pending.keys():
            record = changed[node]
            self._keep(
                node, [p for p in self._pending[node] if record and p.identity not in record]
            )
            if self._records.pop(node, None):
                unsure.append(node)
        if unsure:
            self._apply_anew(unsure)

    def load(self, nodes: list[int]) -> list[bytes | None]:
        self._loaded, own = nodes, self._records
        stored = self._state.load(node for node in nodes if node not in own)
        return [own[node] if node in own else stored[node] for node in nodes]

    def recall(self, wanted: Records, lifetime: int) -> Records:
        own = (self._seen.get(row[:KEY_BYTES]) for row in as_bytes(wanted))
        found = [widened(seen, wanted.dtype) for seen in own if seen is not None]
        return join([self._state.recall(self._loaded, wanted, lifetime), *found])

    def standing_labels(self, keys: list[bytes]) -> Sequence[bytes | None]:
        return [None] * len(keys)  # only reports ask

    def save(self, records: dict[int, bytes], seen: Records, labels: LabelChanges) -> None:
        self._saved = records
        for place, row in enumerate(as_bytes(seen)):
            self._seen[row[:KEY_BYTES]] = seen[place : place + 1]

    def _apply_anew(self, nodes: list[int]) -> None:
        """A busy node's history may have lost a payment already, which is then found a repeat."""
        layout, stored = self.layout, self._state.load(nodes)
        # No trace need be left of one that is this old.
        horizons = last_active(layout, [stored[node] or b"" for node in nodes]) - layout.id_lifetime
        pending = [each for node in nodes for each in self._pending[node]]
        horizons = horizons.repeat([len(self._pending[node]) for node in nodes])
        events = join([widened(each.event, layout.event) for each in pending])
        (recent,) = (events["time"] >= horizons).nonzero()
        places = recent * len(layout.roles) + np.array([each.role for each in pending])[recent]
        updates = NodeUpdates._make(
            column.take(places, axis=0) for column in _split(layout, events)
        )
        for row in as_bytes(seen_ids(updates.nodes, join([updates.entries]))):
            self._seen.pop(row[:KEY_BYTES], None)
        lacking = recent[advance(layout, updates, self).contexts["repeat"] == Repeat.NONE]
        numbers = {pending[place].number for place in lacking.tolist()}
        for node in nodes:
            self._keep(node, [each for each in self._pending[node] if each.number in numbers])
            if node in self._pending:
                self._records[node] = self._saved[node]

    def _keep(self, node: int, pending: list[_Pending]) -> None:
        if pending:
            self._pending[node] = pending
        else:
            del self._pending[node]
            self._records.pop(node, None)


def _split(layout: Layout, events: Records) -> NodeUpdates:
    return split(layout, events, np.full(len(events), Operation.SCORE, np.uint8))
