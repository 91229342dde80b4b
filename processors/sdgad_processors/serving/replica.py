"""One process's view of the site: restored from Kafka, and then kept up to date."""

import asyncio
import threading
import time
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from math import inf
from operator import itemgetter, le
from pathlib import Path

import structlog
from confluent_kafka import KafkaException

from sdgad_core.events.batch import join
from sdgad_core.state.memory import load_loops
from sdgad_core.state.records import header
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_io.site import position_records
from sdgad_io.site.definition import SitePosition, sequencers_position
from sdgad_io.site.served import served_header
from sdgad_io.topics.names import Topics
from sdgad_processors.faust_bridge.rocksdb_table import LocalTables
from sdgad_processors.faust_bridge.table_partition import TablePartition
from sdgad_processors.neighborhoods.table import restore
from sdgad_processors.serving.answers import Answers, Given
from sdgad_processors.serving.following import Answered, Follower, News
from sdgad_processors.serving.overlay import AGE_LIMIT, Overlay
from sdgad_processors.serving.state import StateCopy
from sdgad_processors.wire.frames import NODE
from sdgad_schemas.errors import UserError

# A checkpoint is taken in by turns, between which requests are answered.
_AT_ONCE, _MOST_TURNS, _BETWEEN_TURNS = 64, 4, 0.001
_CAUGHT_UP_WITHIN, _STALE_AFTER = 2.0, 10.0  # seconds

log = structlog.get_logger()


class Replica:
    """Making one restores the state, which can take long. `follow` keeps it fresh."""

    def __init__(
        self, cluster: Cluster, position: SitePosition, folder: Path, cache_bytes: int
    ) -> None:
        self._cluster, self._topics = cluster, Topics(cluster.settings)
        self.site, self.stream_time = position.site, position.stream_time
        self.pinned_policy = position.pinned_policy
        self.tables = LocalTables(folder, cache_bytes)
        self._follower: Follower | None = None
        self._shapes: set[bytes] = set()  # of the records that it has followed
        self._goal: tuple[float, dict[Partition, int]] | None = None
        self._in_doubt = True  # of who leads the partitions
        self.fresh_at = -inf  # it has all that Kafka had then
        try:
            self._open()
        except Exception:
            self.tables.close()  # or the next try would find them locked
            raise

    def _open(self) -> None:
        cluster, count = self._cluster, self.site.shape.state
        *tables, answers = (TablePartition(self.tables, number) for number in range(count + 1))
        load_loops(self.site.layout)
        changelogs = [Partition(self._topics.changelog, number) for number in range(count)]
        self._starts = dict(zip(changelogs, map(self._restore, changelogs, tables), strict=True))
        self._state = StateCopy(tables, self.site.first_layout)
        self.overlay = Overlay(self._state, self.site.layout, time.monotonic)
        answers.applied()  # which drops a copy that is damaged
        self.answers = Answers(answers, self.site.layout.id_lifetime)
        self._starts |= (decisions := self._decisions_starts())
        self._answered_until = {at: cluster.high_watermark(at) for at in decisions}
        positions = Partition(self._topics.sequencer_positions, 0)
        self._starts[positions] = cluster.stable_end(positions)
        self._adopt(sequencers_position(cluster))

    @property
    def behind(self) -> bool:
        return self.overlay.behind or time.monotonic() - self.fresh_at > _STALE_AFTER

    def follow(
        self, replica: bytes, loop: asyncio.AbstractEventLoop, over: threading.Event
    ) -> None:
        """On a thread of its own. What it reads is taken in on the `loop`, between two requests."""

        def take(news: News) -> None:
            asyncio.run_coroutine_threadsafe(self._take(news, self._site_for(news)), loop).result()

        self._follower = Follower(self._cluster, self._starts, replica, take)
        self._follower.run(over)

    def check_freshness(self) -> bool:
        """Whether it has just caught up. Call it now and then, off the loop."""
        offsets = self._follower.offsets if self._follower else {}
        if self._goal and all(offsets.get(p, -1) >= end for p, end in self._goal[1].items()):
            self.fresh_at, self._goal = self._goal[0], None
        if not self._goal or time.monotonic() - self._goal[0] > 30 * _STALE_AFTER:
            with suppress(KafkaException):
                now, in_doubt = time.monotonic(), self._in_doubt
                self._in_doubt = True
                ends = self._cluster.stable_ends(list(self._starts), renew=in_doubt)
                self._in_doubt = False
                # At the start, also the answers that lie beyond an open transaction.
                self._goal = now, ends | (self._answered_until if self.fresh_at == -inf else {})
        return time.monotonic() - self.fresh_at < _CAUGHT_UP_WITHIN

    def _site_for(self, news: News) -> SitePosition | None:
        """Records with a further field can arrive before the position that names it."""
        size = header(self.site.layout)["shape"].itemsize
        changes = chain(*news.changes.values())
        shapes = {value[:size] for key, value in changes if value and len(key) == NODE.itemsize}
        if not shapes <= self._shapes:
            with suppress(KafkaException):
                position = sequencers_position(self._cluster)
                self._shapes |= shapes
                return position
        return position_records.decode(news.position, SitePosition) if news.position else None

    async def _take(self, news: News, position: SitePosition | None) -> None:
        self._adopt(position)
        for number, changes in news.changes.items():
            applied = news.offsets[Partition(self._topics.changelog, number)] - 1
            changed = list(self._state.apply(number, changes, applied).items())
            # Until its turn, a node's record in the overlay is merely a checkpoint older.
            size = max(_AT_ONCE, len(changed) // _MOST_TURNS)
            for start in range(0, len(changed), size):
                await asyncio.sleep(_BETWEEN_TURNS)
                self.overlay.rebase(dict(changed[start : start + size]))
            await asyncio.sleep(_BETWEEN_TURNS)
        read = {
            at.number: end for at, end in news.offsets.items() if at.topic == self._topics.decisions
        }
        if read:
            self._learn(news.answered, read)

    def _adopt(self, position: SitePosition | None) -> None:
        if not position:
            return
        if position.site.id != self.site.id:
            raise UserError("The site has been founded anew. Start `serve` again.")
        self.stream_time, self.pinned_policy = position.stream_time, position.pinned_policy
        # One that was asked for may have overtaken it.
        if position.site != self.site and all(
            map(le, self.site.layout.widths, position.site.layout.widths)
        ):
            self.site, self.answers.lifetime = position.site, position.site.layout.id_lifetime
            self.overlay.hold(replace(self.site.layout, windows=self.overlay.layout.windows))

    def _learn(self, answered: list[Answered], offsets: dict[int, int]) -> None:
        """The first answer that a replica knows of stays its answer."""
        layout, now = self.overlay.layout, time.time_ns() // 1000
        pairs = [(each, e) for each in answered if (e := each.request.events(layout)) is not None]
        keys, times = (
            [each.request.digest for each, _ in pairs],
            [int(e["time"][0]) for _, e in pairs],
        )
        known, given = self.answers.find(keys, times, now), dict[bytes, Given]()
        for (each, _), key, at, found in zip(pairs, keys, times, known, strict=True):
            if not found:
                given.setdefault(key, Given(at, each.decision.answer, served_header(each.decision)))
        self.answers.add(given, now, offsets)
        # The state need have no trace of one that is older than its ids are kept.
        horizon = -inf if self.stream_time is None else self.stream_time - layout.id_lifetime
        recent = [
            (at, each.age, event)
            for (each, event), at in zip(pairs, times, strict=True)
            if each.age < AGE_LIMIT and at >= horizon and not each.decision.repeat
        ]
        if recent:
            _, ages, events = zip(*sorted(recent, key=itemgetter(0)), strict=True)
            self.overlay.learn(join(events), ages)

    def _restore(self, changelog: Partition, table: TablePartition) -> int:
        """Returns the offset to go on from."""
        cluster, applied = self._cluster, table.applied()
        end = cluster.stable_end(changelog)
        if applied is not None and applied >= cluster.high_watermark(changelog):
            table.discard("it is ahead of the changelog")
            applied = None
        start = 0 if applied is None else applied + 1
        fetches = cluster.read(changelog, start, end)
        return max([end, *restore(table, changelog, start, fetches, cluster.start)])

    def _decisions_starts(self) -> dict[Partition, int]:
        """From the answers that it lacks, or from the payments that the state may still lack."""
        topic, now, starts = self._topics.decisions, time.time(), {}
        for number in range(self._cluster.partition_counts()[topic]):
            partition = Partition(topic, number)
            since = self._cluster.offset_at(partition, now - self.answers.span / 1e6)
            unread = max(since, self.answers.offset(number) or 0)
            starts[partition] = min(unread, self._cluster.offset_at(partition, now - AGE_LIMIT))
        return starts
