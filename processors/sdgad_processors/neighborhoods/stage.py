"""The neighborhoods stage: one state partition's accounts."""

from collections.abc import Callable
from dataclasses import replace

from sdgad_core.events.operations import IS_REMEMBERED
from sdgad_core.state.advance import NodeContexts, advance
from sdgad_core.state.memory import load_loops
from sdgad_io.kafka.records import Partition, ProducerRecord
from sdgad_io.site.definition import Site
from sdgad_processors.neighborhoods import metrics
from sdgad_processors.neighborhoods.backlog import FrameRun, in_runs
from sdgad_processors.neighborhoods.expiry import ExpiryScan
from sdgad_processors.neighborhoods.store import PartitionStore
from sdgad_processors.neighborhoods.table import StateTable, apply_changes, restore
from sdgad_processors.runtime.checkpoint import Checkpoints
from sdgad_processors.runtime.config import WorkerConfig
from sdgad_processors.runtime.positions import Position
from sdgad_processors.runtime.stage import Slice, Stage, StageClient
from sdgad_processors.wire import frames
from sdgad_processors.wire.frames import ContextsFrame, UpdatesFrame
from sdgad_schemas.errors import UserError


class NeighborhoodsStage(Stage):
    """`room` says how many bytes it may hold of uncommitted records, and of an index of ids."""

    def __init__(
        self,
        config: WorkerConfig,
        site: Site,
        client: StageClient,
        table: StateTable,
        number: int,
        room: Callable[[], int],
    ) -> None:
        topics = config.topics
        self._config = config
        self._first = self._layout = site.first_layout  # until a frame says otherwise
        self._scorers = site.shape.scorers
        self._client = client
        self._table = table
        self._source = Partition(topics.frames, number)
        self._changelog = Partition(topics.changelog, number)
        positions = Partition(topics.neighborhoods_positions, number)
        self._checkpoints = Checkpoints[Position]("neighborhoods", config.worker, client, positions)
        self._room = room
        self._applied = -1  # the last offset of the changelog that the table is known to hold

    def recover(self) -> dict[Partition, int]:
        position = self._checkpoints.recover(Position) or Position(batch=0, offset=0)
        self._batch, self._offset = position.batch, position.offset
        self._logged = position.changelog
        load_loops(self._layout)
        self._restore(position)
        self._store = PartitionStore(self._table, self._first)
        self._expiry = ExpiryScan(self._table.scan, self._store.last_active)
        return {self._source: self._offset}

    def feed(self, fetched: Slice) -> None:
        decoded = (frames.decode(value, UpdatesFrame, self._first) for value in fetched.values)
        done = 0
        for run in in_runs(decoded, self._first, self._room()):
            self._follow(run.frames[0], fetched.arrived_at)
            self._advance(run)
            done += len(run.frames)
            self._offset = fetched.offsets[done - 1] + 1
            if self._store.uncommitted_bytes >= self._room():
                self.checkpoint(fetched.arrived_at)
        self._offset = fetched.end

    def step(self, now: float) -> float:
        if self._checkpoints.is_due(now, self._batch):
            self.checkpoint(now)
        return self._checkpoints.due_at

    def checkpoint(self, now: float) -> None:
        topic, number = self._changelog
        expired = self._store.expire(self._expiry.idle_keys(self._layout))
        lifetime = self._layout.id_lifetime
        changes = self._store.take_changes(self._logged, self._expiry.now, lifetime, self._room())
        self._logged += len(changes)

        def store(last: int | None) -> None:
            # Without the offset, a recovery applies these changes again, which is harmless.
            self._applied = self._applied if last is None else last
            apply_changes(self._table, changes, self._applied)

        self._checkpoints.commit(
            now,
            Position(batch=self._batch, offset=self._offset, changelog=self._logged),
            [ProducerRecord(topic, value, key, number) for key, value in changes],
            {self._source: self._offset},
            store,
        )
        metrics.EXPIRED.inc(expired)

    def _restore(self, position: Position) -> None:
        if (end := self._client.end(self._changelog)) < position.changelog:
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
            fetches, self._applied = self._client.read(self._changelog, start), start - 1
            for offset in restore(self._table, self._changelog, start, fetches, self._client.start):
                self._applied = offset - 1
                remaining(end - offset)

    def _follow(self, frame: UpdatesFrame, now: float) -> None:
        """Frames alone decide the layout, so every owner changes it at the same batch."""
        if frame.batch != self._batch:
            raise UserError(
                f"{self._source} holds batch {frame.batch} where {self._batch} should be: frames "
                "or positions were deleted. Rebuild the site under a new --prefix."
            )
        layout = self._layout
        if (own := frames.layout_of(frame, self._first)).widths != layout.widths:
            self.checkpoint(now)
            self._store.hold(layout := own)
        settings = {key: getattr(frame, key) for key in ("expiry", "repeat_window", "windows")}
        if not settings.items() <= vars(layout).items():
            layout = replace(layout, **settings)
        self._layout = layout

    def _advance(self, run: FrameRun) -> None:
        updates, reports = run.updates, run.reports
        found = advance(self._layout, updates, self._store, reports)
        times = updates.entries["time"][IS_REMEMBERED[updates.operations]]
        self._expiry.observe(times, reports["time"])
        for frame, own in zip(run.frames, run.divide(found), strict=True):
            self._answer(frame, own)

    def _answer(self, frame: UpdatesFrame, found: NodeContexts) -> None:
        # Contexts are deterministic, so they need no transaction: the first copy wins.
        answer = ContextsFrame(
            frame.batch,
            self._source.number,
            frame.operations,
            frame.slots,
            found.contexts.tobytes(),
            found.entries.tobytes(),
            frame.payload,
            found.former.tobytes(),
            self._layout.widths,
            frame.policy,
            frame.windows,
        )
        topic, scorer = self._config.topics.contexts, frame.batch % self._scorers
        self._client.send(ProducerRecord(topic, frames.encode(answer), None, scorer))
        self._batch += 1
