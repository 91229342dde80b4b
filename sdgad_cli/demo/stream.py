"""Payments through a real worker, and their alerts on the terminal."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event

import msgspec

from sdgad_cli.output.alert_table import AlertTable, decode_alert
from sdgad_io.files.messages import Messages
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.topics.publishing import publish_with_reports
from sdgad_io.topics.tail import follow
from sdgad_processors.runtime.config import WorkerConfig
from sdgad_processors.worker import Worker
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.alerts import Alert, Score
from sdgad_schemas.messages.events import Report

# The embedded broker keeps only the last few megabytes, so the stream must not run far ahead.
_RATE = 1000
_IN_FLIGHT = 1000
_STALL_TIMEOUT = 60.0  # seconds


@dataclass
class Stream:
    """Sends the payments through a worker, shows their alerts, and keeps what came back."""

    config: WorkerConfig
    batches: Sequence[tuple[Messages, Messages]]  # reports, and then events
    done: Event = field(default_factory=Event)
    sent_at: dict[str, float] = field(default_factory=dict)
    latencies: list[float] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)

    async def run(self, work: Callable[[], None]) -> None:
        """Does the `work` on a thread, while the worker runs."""
        worker = Worker(self.config)
        running = asyncio.create_task(worker.run())
        running.add_done_callback(lambda _: self.done.set())
        try:
            while not (self.done.is_set() or all(role.state == "running" for role in worker.roles)):
                await asyncio.sleep(0.05)
            await asyncio.to_thread(work)
        finally:
            self.done.set()
            worker.stop.set()
            await running

    def send_and_watch(self) -> None:
        cluster = Cluster(self.config.kafka)
        batches = (
            (reports, self._paced(events))
            for reports, events in self.batches
            if not self.done.is_set()
        )
        with ThreadPoolExecutor() as threads:
            sending = threads.submit(publish_with_reports, cluster, batches, _RATE, warm=False)
            try:
                self._watch(cluster)
            except BaseException:
                self.done.set()
                raise
            sending.result()

    def _paced(self, events: Messages) -> Iterator[tuple[str, bytes]]:
        for event_id, record in events:
            while len(self.sent_at) - len(self.latencies) > _IN_FLIGHT and not self.done.is_set():
                time.sleep(0.01)
            if self.done.is_set():
                return
            self.sent_at[event_id] = time.monotonic()
            yield event_id, record

    def _watch(self, cluster: Cluster) -> None:
        topics, events = self.config.topics, sum(len(events) for _, events in self.batches)
        table, flagged, heard_at = AlertTable(), 0, time.monotonic()
        followed = [topics.scores, topics.alerts, topics.reports]
        for records, _ in follow(cluster, followed, from_start=True):
            now = time.monotonic()
            for topic, value in records:
                heard_at = now
                if topic == topics.alerts:
                    table.show(alert := decode_alert(value))
                    self.alerts.append(alert)
                elif topic == topics.reports:
                    self.reports.append(msgspec.json.decode(value, type=Report))
                else:
                    score = msgspec.json.decode(value, type=Score)
                    self.latencies.append(now - self.sent_at[score.id])
                    flagged += score.flagged
            scored = len(self.latencies)
            if self.done.is_set() or (scored, len(self.alerts)) == (events, flagged):
                return
            if now - heard_at > _STALL_TIMEOUT:
                raise UserError(f"The demo stalled after {scored:,} of {events:,} events.")
