"""The neighborhoods stage: one state partition's accounts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sdgad_core.events.batch import Halves, as_bytes
from sdgad_core.events.layout import Records
from sdgad_core.state import MemoryGraph, advance
from sdgad_io.kafka.records import Outgoing, Partition
from sdgad_io.site.definition import Site
from sdgad_io.values.rows import MADE_UP, Operation
from sdgad_processors.neighborhoods.expiry import Sweep
from sdgad_processors.neighborhoods.seen_ids import SeenIds
from sdgad_processors.neighborhoods.table import StateTable, apply_changes, restore
from sdgad_processors.runtime import metrics
from sdgad_processors.runtime.checkpoint import Checkpoints
from sdgad_processors.runtime.config import WorkerConfig
from sdgad_processors.runtime.positions import Position
from sdgad_processors.runtime.stage import Link, Slice
from sdgad_processors.wire import frames
from sdgad_processors.wire.frames import NODE, ContextsFrame, HalvesFrame
from sdgad_schemas.errors import UserError

_BYTES_PER_KEY = 64  # what an uncommitted seen id takes, beside its own bytes


class NeighborhoodsStage:
    """`room` says how many bytes it may hold of uncommitted records, and of an index of ids."""

    def __init__(
        self,
        config: WorkerConfig,
        site: Site,
        link: Link,
        table: StateTable,
        number: int,
        room: Callable[[], int],
    ) -> None:
        topics = config.topics
        self._config = config
        self._layout = site.layout
        self._scorers = site.shape.scorers
        self._link = link
        self._table = table
        self._source = Partition(topics.frames, number)
        self._changelog = Partition(topics.changelog, number)
        self._checkpoints = Checkpoints[Position](
            "neighborhoods",
            link,
            Partition(topics.neighborhoods_positions, number),
            config.checkpoint_interval,
        )
        # A checkpoint spans many batches, so a hot account reaches the changelog once.
        self._changed: dict[int, bytes] = {}  # empty where it is erased
        self._sweep = Sweep(table.scan)
        self._room = room
        self._changed_bytes = self._batch = self._offset = self._committed_batch = 0
        self._applied = -1  # the last offset of the changelog that the table is known to hold

    def recover(self) -> dict[Partition, int]:
        position = self._checkpoints.recover(Position) or Position(batch=0, offset=0)
        self._batch = self._committed_batch = position.batch
        self._offset, self._logged = position.offset, position.changelog
        # Loads the compiled loops now, so that no event waits for them.
        twice = np.zeros(2, self._layout.event)
        MemoryGraph(self._layout, repeated=twice["id"]).observe(twice)
        self._restore(position)
        self._seen = SeenIds(self._table, self._layout.entry)
        return {self._source: self._offset}

    def wants(self, partition: Partition) -> bool:
        return True

    def feed(self, fetched: Slice) -> None:
        for offset, value in zip(fetched.offsets, fetched.values, strict=True):
            self._advance(frames.decode(value, HalvesFrame, self._layout))
            self._offset = offset + 1
            if self._changed_bytes >= self._room():
                self.checkpoint(fetched.arrived_at)
        self._offset = fetched.end

    def step(self, now: float) -> float:
        # Committing well within the sequencer's lead keeps it from waiting for the timer.
        behind = 4 * (self._batch - self._committed_batch) >= self._config.worker.max_batches_ahead
        if behind or now >= self._checkpoints.due_at:
            self.checkpoint(now)
        return self._checkpoints.due_at

    def checkpoint(self, now: float) -> None:
        topic, number = self._changelog
        idle = np.frombuffer(b"".join(self._sweep.idle_keys(self._layout)), NODE).tolist()
        expired = [node for node in idle if node not in self._changed]
        self._changed |= dict.fromkeys(expired, b"")
        values = [value or None for value in self._changed.values()]
        changes = list(zip(_keys(list(self._changed)), values, strict=True))
        changes += self._seen.take_changes(
            self._logged, self._sweep.now, self._layout.id_lifetime, self._room()
        )
        self._logged += len(changes)

        def store(last: int | None) -> None:
            # Without the offset, a recovery applies these changes again, which is harmless.
            self._applied = self._applied if last is None else last
            apply_changes(self._table, changes, self._applied)

        self._checkpoints.commit(
            now,
            Position(batch=self._batch, offset=self._offset, changelog=self._logged),
            [Outgoing(topic, value, key, number) for key, value in changes],
            {self._source: self._offset},
            store,
        )
        metrics.EXPIRED.inc(len(expired))
        self._changed, self._changed_bytes, self._committed_batch = {}, 0, self._batch

    def _restore(self, position: Position) -> None:
        if (end := self._link.end(self._changelog)) < position.changelog:
            raise UserError(
                f"{self._changelog} has lost records: {position.changelog} were written, and it "
                f"ends at offset {end}. Rebuild the site under a new --prefix."
            )
        applied = self._table.applied()
        if applied is not None and applied >= end:  # as after Kafka was restored from a backup
            self._table.discard("it is ahead of the changelog")
            applied = None
        start = 0 if applied is None else applied + 1
        with metrics.restoring(end - start) as remaining:
            fetches, self._applied = self._link.read(self._changelog, start), start - 1
            for offset in restore(self._table, self._changelog, start, fetches, self._link.start):
                self._applied = offset - 1
                remaining(end - offset)

    def _advance(self, frame: HalvesFrame) -> None:
        if frame.batch != self._batch:
            raise UserError(
                f"{self._source} holds batch {frame.batch} where {self._batch} should be: frames "
                "or positions were deleted. Rebuild the site under a new --prefix."
            )
        halves = Halves(
            np.frombuffer(frame.nodes, NODE), np.frombuffer(frame.entries, self._layout.entry)
        )
        if (frame.expiry, frame.repeat_window) != (self._layout.expiry, self._layout.repeat_window):
            self._layout = replace(
                self._layout, expiry=frame.expiry, repeat_window=frame.repeat_window
            )
        made_up, kinds = np.divmod(np.frombuffer(frame.kinds, np.uint8), MADE_UP)
        probing, erasing = kinds == Operation.PROBE, kinds == Operation.FORGET
        contexts, entries, former, records, seen = advance(
            self._layout,
            halves,
            self._load,
            self._recall,
            probes=probing,
            erasures=erasing,
            made_up=made_up > 0,
        )
        self._seen.add(seen)
        self._sweep.observe(halves.entries["time"][~(probing | erasing)])
        replaced = filter(None, map(self._changed.get, records))
        self._changed_bytes += sum(map(len, records.values())) - sum(map(len, replaced))
        self._changed_bytes += len(seen) * (seen.itemsize + _BYTES_PER_KEY)
        self._changed |= records
        # Contexts are deterministic, so they need no transaction: the first copy wins.
        answer = ContextsFrame(
            frame.batch,
            self._source.number,
            kinds.tobytes(),
            frame.slots,
            contexts.tobytes(),
            entries.tobytes(),
            frame.payload,
            former.tobytes(),
        )
        topic, scorer = self._config.topics.contexts, frame.batch % self._scorers
        self._link.send(Outgoing(topic, frames.encode(answer), None, scorer))
        self._batch += 1

    def _load(self, nodes: list[int]) -> list[bytes | None]:
        changed = self._changed
        stored = iter(self._table.get(_keys([node for node in nodes if node not in changed])))
        return [changed[node] if node in changed else next(stored) for node in nodes]

    def _recall(self, wanted: Records) -> Records:
        return self._seen.recall(wanted, self._layout.id_lifetime)


def _keys(nodes: list[int]) -> list[bytes]:
    return as_bytes(np.array(nodes, NODE))
