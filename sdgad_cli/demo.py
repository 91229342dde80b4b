"""`sdgad demo`: the real roles on an embedded broker, from simulated payments to alerts."""

import asyncio
import logging
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import click
import msgspec
import numpy as np

from sdgad_cli.output.alert_table import AlertTable, decode_alert
from sdgad_cli.output.progress import progress_bars
from sdgad_cli.output.ring_table import ring_table
from sdgad_io.files.event_file import EventFile
from sdgad_io.files.messages import read_messages
from sdgad_io.files.writing import write_table
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.site.layouts import resolve_layout
from sdgad_io.topics.embedded_broker import embedded_broker
from sdgad_io.topics.publishing import publish_events
from sdgad_io.topics.tail import follow
from sdgad_processors.rings.from_file import rings_in
from sdgad_processors.runtime.config import WorkerConfig
from sdgad_processors.worker import Worker
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.alerts import Score
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from sdgad_schemas.settings.rings import RingSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_schemas.settings.worker import WorkerSettings
from sdgad_train.fitting.fit import fit
from sdgad_train.synthetic import simulate

_MAPPING = InputMapping(numeric={"amount": "amount"}, categorical={"category": "category"})
_SCORING = ScoringSettings(device="cpu")
_TRAINING_EVENTS = 40_000
_LIVE_EVENTS = 12_000
_RING_EVENTS, _RINGS = 50_000, 2
_EVENTS_PER_ACCOUNT = 40
# The embedded broker keeps only the last few megabytes, so the stream must not run far ahead.
_RATE = 1000
_IN_FLIGHT = 1000
_STALL_TIMEOUT = 60.0  # seconds


def run_demo() -> None:
    logging.getLogger().setLevel(logging.ERROR)
    with TemporaryDirectory(prefix="sdgad-demo-") as folder:
        scratch = Path(folder)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder  # torch's optimisers make one, and leave it
        _say(f"1/4 Simulating {_TRAINING_EVENTS:,} labelled payments, and training on them.")
        _train(scratch)

        _say(f"2/4 Streaming {_LIVE_EVENTS:,} payments of other accounts through the three roles.")
        live = simulate(_LIVE_EVENTS, _LIVE_EVENTS // _EVENTS_PER_ACCOUNT, seed=1)
        write_table(live, scratch / "live.csv")
        messages = [m for chunk in read_messages(scratch / "live.csv", _MAPPING) for m in chunk]
        with embedded_broker(KafkaSettings()) as kafka:
            # The embedded broker serves one batch a fetch, so batches must be few.
            settings = WorkerSettings(
                data_dir=str(scratch / "data"), http_port=0, emit_scores=True, batch_wait_ms=40
            )
            model = scratch / "model"
            config = WorkerConfig(
                kafka, settings, _SCORING, MappingSettings(), model, embedded=True
            )
            stream = _Stream(config, messages)
            asyncio.run(stream.run())

        _say(f"3/4 Looking for the {_RINGS} rings that hide in {_RING_EVENTS:,} more payments.")
        _find_rings(scratch)

    labels = zip(live["id"].to_pylist(), live["label"].to_pylist(), strict=True)
    _summarise(stream, {str(event) for event, label in labels if label})


def _train(scratch: Path) -> None:
    file, layout = scratch / "history.csv", resolve_layout(_MAPPING, _SCORING)
    write_table(simulate(_TRAINING_EVENTS, _TRAINING_EVENTS // _EVENTS_PER_ACCOUNT, seed=0), file)
    with progress_bars() as progress, EventFile(file, _MAPPING, layout) as source:
        settings = TrainingSettings(split=(0.75, 0.25, 0))
        fit(source, _MAPPING, settings, _SCORING, progress).save(scratch / "model")


def _find_rings(scratch: Path) -> None:
    write_table(simulate(_RING_EVENTS, seed=2, rings=_RINGS), file := scratch / "rings.csv")
    found = [ring for ring, _ in rings_in(file, _MAPPING, RingSettings(ring_step="30d"))]
    click.echo("\n".join(ring_table([ring for ring in found if ring.priority == "high"])))


@dataclass
class _Stream:
    """Sends the payments through a worker, shows their alerts, and keeps what came back."""

    config: WorkerConfig
    messages: Sequence[tuple[str, bytes]]
    done: Event = field(default_factory=Event)
    sent_at: dict[str, float] = field(default_factory=dict)
    latencies: list[float] = field(default_factory=list)
    alerts: set[str] = field(default_factory=set)

    async def run(self) -> None:
        worker = Worker(self.config)
        running = asyncio.create_task(worker.run())
        running.add_done_callback(lambda _: self.done.set())
        try:
            while not (self.done.is_set() or all(role.state == "running" for role in worker.roles)):
                await asyncio.sleep(0.05)
            await asyncio.to_thread(self._send_and_watch)
        finally:
            self.done.set()
            worker.stop.set()
            await running

    def _send_and_watch(self) -> None:
        cluster = Cluster(self.config.kafka)
        with ThreadPoolExecutor() as threads:
            sending = threads.submit(publish_events, cluster, self._paced(), _RATE)
            try:
                self._watch(cluster)
            finally:
                self.done.set()
            sending.result()

    def _paced(self) -> Iterator[tuple[str, bytes]]:
        for event_id, record in self.messages:
            while len(self.sent_at) - len(self.latencies) > _IN_FLIGHT and not self.done.is_set():
                time.sleep(0.01)
            if self.done.is_set():
                return
            self.sent_at[event_id] = time.monotonic()
            yield event_id, record

    def _watch(self, cluster: Cluster) -> None:
        topics, events = self.config.topics, len(self.messages)
        table, flagged, heard_at = AlertTable(), 0, time.monotonic()
        for records, _ in follow(cluster, [topics.scores, topics.alerts], from_start=True):
            now = time.monotonic()
            for topic, value in records:
                heard_at = now
                if topic == topics.alerts:
                    table.show(alert := decode_alert(value))
                    self.alerts.add(alert.id)
                else:
                    score = msgspec.json.decode(value, type=Score)
                    self.latencies.append(now - self.sent_at[score.id])
                    flagged += score.flagged
            scored = len(self.latencies)
            if self.done.is_set() or (scored, len(self.alerts)) == (events, flagged):
                return
            if now - heard_at > _STALL_TIMEOUT:
                raise UserError(f"The demo stalled after {scored:,} of {events:,} events.")


def _summarise(stream: _Stream, fraud: set[str]) -> None:
    caught, alerts = len(stream.alerts & fraud), len(stream.alerts)
    median, tail = np.percentile(stream.latencies, [50, 99]) * 1000
    _say("4/4 Done.")
    click.echo(
        f"\nevents     {len(stream.latencies):,}\n"
        f"alerts     {alerts:,}\n"
        f"precision  {caught / max(alerts, 1):.0%}  ({caught} of the alerts were fraud)\n"
        f"recall     {caught / len(fraud):.0%}  (of {len(fraud)} fraudulent payments)\n"
        f"latency    {median:.0f} ms median, {tail:.0f} ms p99, from send to score\n\n"
        "Next, train on a file (after `make demo`, the command is .venv/bin/sdgad):\n"
        "  sdgad simulate --out payments.csv\n"
        "  sdgad train payments.csv --numeric amount --categorical category --out model"
    )


def _say(step: str) -> None:
    click.secho(step, bold=True, err=True)
