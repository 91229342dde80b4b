"""A new kind of fraud starts halfway, labels are late, and nobody touches the site.

python -m benchmarks.loop.recovery
"""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pyarrow as pa
from sklearn.metrics import average_precision_score

from sdgad_io.files import write_table
from tests.kafka.site import Site, Worker, apache_kafka, backtest, wait_until
from train.simulator import Kind, simulate_with_kinds
from train.simulator.payments import DAY
from train.simulator.population import DAYS

_FEATURES = ("--numeric", "amount", "--categorical", "category")
_NEW_KIND, _NEW_FROM = Kind.FAN_IN, DAYS // 2
_DELAY = (1, 3)  # days until a chargeback; honest payments never get a label
_LOOP = ("--maturity", "3d", "--window", "21d", "--split", "0.8,0.1,0.1")
_FIRST_DAY = 18  # what comes before is history, which only warms the tables
_ROUND = 3  # days' worth of chargebacks between candidates
_PERIOD = 6  # days in a row of the table


def stream(events: int, seed: int) -> pa.Table:
    """With each payment's `day`, and the time at which its chargeback would come."""
    table = simulate_with_kinds(events, seed=seed)
    time = table["time"].to_numpy()
    day = np.minimum(time // DAY - time[0] // DAY, DAYS - 1)
    delay = np.random.default_rng(seed).uniform(*_DELAY, len(time)) * DAY
    table = table.append_column("day", [day]).append_column("labeled_at", [time + delay])
    return table.filter((day >= _NEW_FROM) | (np.array(table["kind"].to_pylist()) != _NEW_KIND))


def payments(table: pa.Table) -> pa.Table:
    return table.select(["id", "src", "dst", "time", "amount", "category"])


def settle(site: Site, trainer: Worker, events: int, labels: int, per_round: int) -> None:
    """A simulated day passes in seconds, so it waits for the trainer, as a real one would."""
    archived = partial(trainer.metric, "sdgad_trainer_archive_rows")
    wait_until(
        lambda: archived(table="interactions") >= events and archived(table="labels") >= labels,
        "the archive",
    )
    index = site.folder / "trainer" / f"{site.prefix}-archive" / "index.json"

    def idle() -> bool:
        owed = labels - json.loads(index.read_text())["last_round"]["labels"]
        return owed < per_round or trainer.states["trainer"].startswith("waiting")

    wait_until(idle, "the round", 1200)


def run(site: Site, table: pa.Table) -> dict[str, Any]:
    """Returns each event's published score."""
    day, due = table["day"].to_numpy(), table["labeled_at"].to_numpy() // DAY
    due_day, fraud = due - table["time"][0].as_py() // DAY, table["label"].to_numpy() == 1
    per_round = _ROUND * int(fraud.sum()) // DAYS
    write_table(payments(table.filter(day < _FIRST_DAY)), site.folder / "history.parquet")
    site.run("replay", "history.parquet", "--warm")
    site.worker(*_FEATURES)
    labels = table.select(["id", "label", "labeled_at"])
    site.send(site.topics.labels, labels.filter(fraud & (due_day < _FIRST_DAY)).to_pylist())
    trainer = site.trainer(
        *_FEATURES, *_LOOP, "--retrain-after-labels", per_round, "--keep-models", 99
    )
    wait_until(
        lambda: trainer.metric("sdgad_trainer_decisions_total", outcome="promoted"), "a model", 1200
    )
    for today in range(_FIRST_DAY, DAYS):
        site.send(site.topics.interactions, payments(table.filter(day == today)).to_pylist())
        site.scores.wait_for(np.sum((day >= _FIRST_DAY) & (day <= today)))
        site.send(site.topics.labels, labels.filter(fraud & (due_day == today)).to_pylist())
        settle(site, trainer, np.sum(day <= today), np.sum(fraud & (due_day <= today)), per_round)
    trainer.terminate()
    scores = (json.loads(message.value()) for message in site.scores.values)
    return {score["id"]: score for score in scores}


def report(table: pa.Table, live: dict[str, Any], frozen: dict[str, Any]) -> None:
    click.echo(
        "| Days | Anomalies | Of the new kind | Models | AP, frozen | AP, with the trainer |"
    )
    for start in range(_FIRST_DAY, DAYS, _PERIOD):
        day = table["day"].to_numpy()
        part = table.filter((day >= start) & (day < start + _PERIOD)).to_pydict()
        ids, labels = part["id"], part["label"]
        aps = (
            100 * average_precision_score(labels, scores)
            for scores in ([frozen[i][0] for i in ids], [live[i]["score"] for i in ids])
        )
        cells = (
            f"{start + 1} to {start + _PERIOD}",
            sum(labels),
            part["kind"].count(_NEW_KIND),
            len({live[i]["model"] for i in ids}),
            *(f"{ap:.1f}" for ap in aps),
        )
        click.echo(f"| {' | '.join(map(str, cells))} |")


@click.command(help=__doc__)
@click.option("--events", default=300_000, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(events: int, seed: int) -> None:
    table = stream(events, seed)
    with apache_kafka() as broker, TemporaryDirectory() as folder, Site(broker, folder) as site:
        live = run(site, table)
        click.echo(site.run("model", "list").stdout)
        first = next(m for m in site.models() if m["decisions"][0]["outcome"] == "promoted")
        site.run("model", "pull", first["version"], "--out", "frozen")
        write_table(payments(table), file := Path(folder, "all.parquet"))
        report(table, live, backtest(file, Path(folder, "frozen"), Path(folder, "frozen.csv")))


if __name__ == "__main__":
    main()
