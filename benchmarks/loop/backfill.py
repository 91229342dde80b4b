"""What a backfill of fraud labels, one for every archived payment, does to live scoring.

python -m benchmarks.loop.backfill --labels 1000000
"""

import json
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sdgad_io.files.writing import write_table
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import deliver
from sdgad_io.kafka.records import ProducerRecord
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_train.synthetic import Mix, simulate
from tests.kafka.harness.site import Site, Worker, apache_kafka, wait_until

_MIX = Mix(compromised_terminals=0.05, card_testing=0.01)
_FIELDS = ("--numeric", "amount", "--categorical", "category", "--entities", "device,card")
_TRAINING = ("--label-delay", "1d", "--steps", 150)
# Where every payment is a fraud, most scores are alerts, and their reasons would be what is timed.
_NO_ALERTS = ("--alert-before", "2000-01-01T00:00Z")
_CALM = 30.0  # seconds of traffic before the labels
_PATIENCE = 1800  # seconds


def send_labels(kafka: KafkaSettings, topic: str, ids: pa.ChunkedArray) -> None:
    """In a process of its own, so that it does not hold up the measuring."""
    values = (b'{"id": "%b", "label": 1}' % id_.encode() for id_ in ids.to_pylist())
    deliver(Cluster(kafka), topic, (ProducerRecord(topic, value, None) for value in values))


def live_traffic(site: Site, payments: pa.Table, rate: int, over: Event) -> np.ndarray:
    """When each payment was sent, and when its score came. One without a score raises."""
    producer, scores = site.cluster.producer(linger_ms=0), site.scores
    sent: list[float] = []
    came: dict[str, float] = {}
    began = time.time()
    while not over.is_set() or len(came) < len(sent):
        while not over.is_set() and len(sent) < rate * (time.time() - began):
            (payment,) = payments.slice(len(sent) % len(payments), 1).to_pylist()
            value = json.dumps(payment | {"id": f"live {len(sent)}", "time": (now := time.time())})
            producer.send(ProducerRecord(site.topics.interactions, value.encode(), None))
            sent.append(now)
        for score in scores.values[len(came) : scores.count()]:
            came[json.loads(score.value())["id"]] = time.time()
        assert time.time() < began + 2 * _PATIENCE, "scores are missing"
        time.sleep(0.005)
    return np.array([(at, came[f"live {number}"]) for number, at in enumerate(sent)])


def peak_mb(worker: Worker) -> int:
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker.process.pid}/status").read_text())
    assert found
    return int(found[1]) >> 10


def await_metric(worker: Worker, name: str, least: int) -> float:
    """Returns when that was."""

    def reached() -> bool:
        time.sleep(1)
        return bool(worker.metric(name) >= least)

    wait_until(reached, name, _PATIENCE)
    return time.time()


@click.command(help=__doc__)
@click.option("--labels", default=1_000_000, show_default=True)
@click.option("--rate", default=200, show_default=True, help="Live events a second.")
def main(labels: int, rate: int) -> None:
    history = simulate(labels, mix=_MIX).drop_columns("label")
    shift = int(time.time()) - 3600 - pc.max(history["time"]).as_py()
    times = pc.add(history["time"], shift)
    history = history.set_column(history.column_names.index("time"), "time", times)
    order = np.random.default_rng(0).permutation(labels)
    with apache_kafka() as broker, TemporaryDirectory() as folder, Site(broker, folder, 1) as site:
        write_table(history, Path(folder, "history.parquet"))
        write_table(simulate(10_000, seed=1, mix=_MIX), Path(folder, "small.csv"))
        site.run("train", "small.csv", *_FIELDS, *_TRAINING, "--out", "model")
        worker = site.worker("--model", Path(folder, "model"), *_NO_ALERTS).wait_until_working()
        site.run("replay", "history.parquet", "--warm")
        # It never has enough to train on, which would be another cost than the backfill's.
        trainer = Worker(site, "trainer", ("--min-positives", 10 * labels), {}, "trainer")
        site.cleanup.callback(trainer.kill)
        await_metric(worker, "sdgad_records_skipped_total", labels)
        wait_until(lambda: f"has {labels:,} events" in trainer.log, "the archive", _PATIENCE)

        over, processes = Event(), {"worker": worker, "trainer": trainer}
        with ThreadPoolExecutor() as threads, ProcessPoolExecutor(1, get_context("spawn")) as apart:
            traffic = threads.submit(live_traffic, site, history.take(order[:100_000]), rate, over)
            try:
                time.sleep(_CALM)
                before = {name: peak_mb(process) for name, process in processes.items()}
                began, loads = time.time(), [os.getloadavg()[0]]
                ids = history["id"].take(order)
                apart.submit(send_labels, site.cluster.settings, site.topics.labels, ids).result()
                published = await_metric(trainer, "sdgad_trainer_reports_published_total", labels)
                applied = await_metric(worker, "sdgad_reports_applied_total", labels)
                loads.append(os.getloadavg()[0])
            finally:
                over.set()
        sent, came = traffic.result().T
        for name, rows in ("before", sent < began), ("during", sent >= began):
            p50, p99 = 1000 * np.quantile((came - sent)[rows], [0.5, 0.99])
            click.echo(
                f"{name}: {rows.sum():,} scores, p50 {p50:,.0f} ms, p99 {p99:,.0f} ms, longest gap "
                f"{np.diff(np.sort(came[rows])).max():.2f} s"
            )
        click.echo(
            f"{labels:,} reports published in {published - began:.0f} s and applied in "
            f"{applied - began:.0f} s; load average {loads[0]:.1f} before and {loads[1]:.1f} after"
        )
        for name, process in processes.items():
            click.echo(f"{name}: peak {before[name]:,} MB before, {peak_mb(process):,} MB after")


if __name__ == "__main__":
    main()
