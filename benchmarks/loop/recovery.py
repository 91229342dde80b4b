"""A new kind of fraud starts, chargebacks are late, and alerts decline their payments or do not.

python -m benchmarks.loop.recovery --results DIR

Each run is kept there, so the command resumes, and several can share the seeds between them.
"""

import json
from itertools import pairwise, product
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.loop.recovery_tables import NEW_KIND, tables
from sdgad_io.files.writing import write_table
from sdgad_io.registry import Registry
from sdgad_schemas.settings.kafka import RegistrySettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.retraining import TrainerSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.synthetic import simulate_with_kinds
from sdgad_train.synthetic.population import DAY, DAYS
from sdgad_train.trainer.config import TrainerConfig
from sdgad_train.trainer.service import Trainer
from tests.kafka.harness.site import Site, Worker, apache_kafka, backtest, wait_until

_DECLINED = (0.0, 0.5, 1.0)  # shares of the flagged payments
_DELAY = (1, 3)  # days until a chargeback; honest payments never get a label
# The first model learns from the history, and a round follows each later stretch but the last.
_ROUNDS = range(16, DAYS + 1, 4)
_NEW_FROM = 28


def stream(events: int, seed: int) -> pa.Table:
    """With each payment's `day`, when its chargeback would come, and its `luck` if flagged."""
    table, random = simulate_with_kinds(events, seed=seed), np.random.default_rng(seed)
    time = table["time"].to_numpy()
    day = np.minimum(time // DAY - time[0] // DAY, DAYS - 1)
    table = table.append_column("day", [day]).append_column("luck", [random.random(events)])
    table = table.append_column("labeled_at", [time + random.uniform(*_DELAY, events) * DAY])
    return table.filter((day >= _NEW_FROM) | (np.array(table["kind"].to_pylist()) != NEW_KIND))


def payments(table: pa.Table) -> pa.Table:
    return table.select(["id", "src", "dst", "time", "amount", "category"])


def run_round(site: Site, worker: Worker, steps: int) -> str:
    """As `sdgad trainer --once`. Returns the live version, once the worker scores with it."""
    config = TrainerConfig(
        site.cluster.settings,
        TrainerSettings(data_dir=str(site.folder), window="21d", min_positives=50),
        RegistrySettings(),
        MappingSettings(numeric=("amount",), categorical=("category",)),
        LabelSettings(maturity=f"{_DELAY[1]}d"),
        TrainingSettings(steps=steps),
        ScoringSettings(device="cpu"),
    )
    Trainer(config, lambda line: click.echo(line, err=True), once=True).run()
    live = Registry(site.cluster).pointers.live
    assert live, "there is no first model"
    wait_until(lambda: live in worker.log, "the swap")
    return live


def run(site: Site, table: pa.Table, declined: float, steps: int) -> pa.Table:
    """The payments after the history, as the worker scored them and as the first model would."""
    day, fraud = table["day"].to_numpy(), table["label"].to_numpy() == 1
    due = table["labeled_at"].to_numpy() // DAY - table["time"][0].as_py() // DAY
    ids, unlucky = table["id"].to_pylist(), table["luck"].to_numpy() < declined
    write_table(payments(table.filter(day < _ROUNDS[0])), site.folder / "history.parquet")
    site.run("replay", "history.parquet", "--warm")
    worker = site.worker("--numeric", "amount", "--categorical", "category")
    wait_until(lambda: worker.states.get("neighborhoods") == "running", "the site")

    live, sent = {}, np.zeros(len(table), bool)
    for start, stop in pairwise(_ROUNDS):
        flagged = np.array([id_ in live and live[id_]["flagged"] for id_ in ids])
        charged_back = fraud & (due < start) & ~(flagged & unlucky)
        labels = table.select(["id", "label", "labeled_at"]).filter(charged_back & ~sent)
        site.send(site.topics.labels, labels.to_pylist())
        sent = charged_back
        run_round(site, worker, steps)
        if start == _ROUNDS[0]:
            site.run("model", "pull", "--out", "frozen")
        arriving = payments(table.filter((day >= start) & (day < stop)))
        site.send(site.topics.interactions, arriving.to_pylist())
        messages = site.scores.wait_for(len(live) + len(arriving))[len(live) :]
        live |= {score["id"]: score for score in (json.loads(m.value()) for m in messages)}

    write_table(payments(table), file := site.folder / "all.parquet")
    frozen = backtest(file, site.folder / "frozen", site.folder / "frozen.csv")
    table = table.filter(day >= _ROUNDS[0])
    rows = [
        (*(live[id_][key] for key in ("score", "flagged", "model")), *frozen[id_])
        for id_ in table["id"].to_pylist()
    ]
    names = ("score", "flagged", "model", "frozen_score", "frozen_flagged")
    rounds = np.searchsorted(_ROUNDS, table["day"].to_numpy(), "right") - 1
    truth = {"round": rounds, "label": table["label"], "kind": table["kind"]}
    return pa.table(truth | dict(zip(names, zip(*rows, strict=True), strict=True)))


@click.command(help=__doc__)
@click.option("--results", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--events", default=200_000, show_default=True)
@click.option("--seed", "seeds", type=int, multiple=True, default=(0, 1, 2), show_default=True)
@click.option("--declined", "shares", type=float, multiple=True, default=_DECLINED)
@click.option("--steps", default=600, show_default=True, help="Of descent, in each trial.")
def main(
    results: Path, events: int, seeds: tuple[int, ...], shares: tuple[float, ...], steps: int
) -> None:
    results.mkdir(parents=True, exist_ok=True)
    with apache_kafka() as broker:
        for seed, declined in product(seeds, shares):
            if not (path := results / f"{declined:g},{seed}.parquet").exists():
                with TemporaryDirectory() as folder, Site(broker, folder) as site:
                    pq.write_table(run(site, stream(events, seed), declined, steps), path)
    click.echo(tables(results))


if __name__ == "__main__":
    main()
