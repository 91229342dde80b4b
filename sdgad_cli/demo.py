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
import pyarrow as pa
from msgspec.structs import replace

from sdgad_cli.output.alert_table import AlertTable, decode_alert
from sdgad_cli.output.chargeback_story import chargeback_story
from sdgad_cli.output.progress import progress_bars
from sdgad_cli.output.ring_table import ring_table
from sdgad_cli.output.text import say
from sdgad_io.files.dataset import Dataset
from sdgad_io.files.messages import MessageFile, Messages
from sdgad_io.files.writing import write_table
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.site.layouts import resolve_layout
from sdgad_io.topics.embedded_broker import embedded_broker
from sdgad_io.topics.publishing import publish_with_reports
from sdgad_io.topics.tail import follow
from sdgad_processors.rings.from_file import rings_in
from sdgad_processors.runtime.config import WorkerConfig
from sdgad_processors.worker import Worker
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.alerts import Alert, Score
from sdgad_schemas.messages.events import Report
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from sdgad_schemas.settings.rings import RingSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_schemas.settings.worker import WorkerSettings
from sdgad_train.fitting.fit import fit
from sdgad_train.synthetic import Mix, charge_back, simulate

_MAPPING = InputMapping(
    numeric={"amount": "amount"},
    categorical={"category": "category"},
    entities={"device": "device"},
)
_MIX = Mix(compromised_terminals=0.02, device_farms=0.005)
_SCORING = ScoringSettings(device="cpu")
_TRAINING_EVENTS = 40_000
_LIVE_EVENTS = 12_000
_RING_EVENTS, _RINGS = 50_000, 2
_EVENTS_PER_ACCOUNT = 40
# The embedded broker keeps only the last few megabytes, so the stream must not run far ahead.
_RATE = 1000
_IN_FLIGHT = 1000
_BATCH = 250  # events, whose reports go ahead of them
_STALL_TIMEOUT = 60.0  # seconds


def run_demo() -> None:
    logging.getLogger().setLevel(logging.ERROR)
    with TemporaryDirectory(prefix="sdgad-demo-") as folder:
        scratch = Path(folder)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder  # torch's optimisers make one, and leave it
        _say(f"1/5 Simulating {_TRAINING_EVENTS:,} payments and their chargebacks, and training.")
        _train(scratch)

        _say(f"2/5 Streaming {_LIVE_EVENTS:,} payments of other accounts, with late chargebacks.")
        live, dataset, chargebacks = _simulate(scratch / "live.csv", _LIVE_EVENTS, seed=1)
        with dataset.reported(chargebacks, LabelSettings(), MessageFile, text=True) as data:
            batches = list(data.file.with_reports(data.found, _BATCH))
        with embedded_broker(KafkaSettings()) as kafka:
            # The embedded broker serves one batch a fetch, so batches must be few.
            settings = WorkerSettings(
                data_dir=str(scratch / "data"), http_port=0, emit_scores=True, batch_wait_ms=40
            )
            model = scratch / "model"
            config = WorkerConfig(
                kafka, settings, _SCORING, MappingSettings(), model, embedded=True
            )
            stream = _Stream(config, batches)
            asyncio.run(stream.run())

        _say(f"3/5 Looking for the {_RINGS} rings that hide in {_RING_EVENTS:,} more payments.")
        _find_rings(scratch)

    labels = zip(live["id"].to_pylist(), live["label"].to_pylist(), strict=True)
    fraud = {str(event) for event, label in labels if label}
    _say("4/5 Following a chargeback of that stream to the alert that it led to.")
    say(chargeback_story(stream.alerts, stream.reports, fraud))
    _summarise(stream, fraud)


def _simulate(file: Path, events: int, seed: int) -> tuple[pa.Table, Dataset, Path]:
    """The payments, their file, and the file of their chargebacks."""
    payments = simulate(events, events // _EVENTS_PER_ACCOUNT, seed, mix=_MIX)
    write_table(payments, file)
    write_table(charge_back(payments, seed), chargebacks := file.with_suffix(".chargebacks.csv"))
    layout = resolve_layout(_MAPPING, _SCORING)
    return payments, Dataset(file, _MAPPING, MappingSettings(), layout), chargebacks


def _train(scratch: Path) -> None:
    _, dataset, chargebacks = _simulate(scratch / "history.csv", _TRAINING_EVENTS, seed=0)
    with progress_bars() as progress, dataset.labelled(chargebacks, LabelSettings()) as data:
        settings = TrainingSettings(split=(0.75, 0.25, 0))
        fit(data.source, _MAPPING, settings, _SCORING, progress).save(scratch / "model")


def _find_rings(scratch: Path) -> None:
    write_table(simulate(_RING_EVENTS, seed=2, rings=_RINGS), file := scratch / "rings.csv")
    mapping = replace(_MAPPING, entities={})
    found = [ring for ring, _ in rings_in(file, mapping, RingSettings(ring_step="30d"))]
    click.echo("\n".join(ring_table([ring for ring in found if ring.priority == "high"])))


@dataclass
class _Stream:
    """Sends the payments through a worker, shows their alerts, and keeps what came back."""

    config: WorkerConfig
    batches: Sequence[tuple[Messages, Messages]]  # reports, and then events
    done: Event = field(default_factory=Event)
    sent_at: dict[str, float] = field(default_factory=dict)
    latencies: list[float] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)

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
        batches = (
            (reports, self._paced(events))
            for reports, events in self.batches
            if not self.done.is_set()
        )
        with ThreadPoolExecutor() as threads:
            sending = threads.submit(publish_with_reports, cluster, batches, _RATE, warm=False)
            try:
                self._watch(cluster)
            finally:
                self.done.set()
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


def _summarise(stream: _Stream, fraud: set[str]) -> None:
    caught, alerts = sum(alert.id in fraud for alert in stream.alerts), len(stream.alerts)
    median, tail = np.percentile(stream.latencies, [50, 99]) * 1000
    _say("5/5 Done.")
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
