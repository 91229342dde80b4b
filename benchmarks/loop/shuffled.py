"""A candidate learns from shuffled labels, and meets a sound model at the gate, on true ones.

python -m benchmarks.loop.shuffled
"""

from tempfile import TemporaryDirectory

import click
import numpy as np
import pyarrow as pa

from sdgad_train.synthetic import simulate
from tests.kafka.harness.site import Site, apache_kafka

_LEARNT_FROM = 0.85  # the training and validation parts of the default split


@click.command(help=__doc__)
@click.option("--events", default=50_000, show_default=True)
def main(events: int) -> None:
    table = simulate(events)
    with apache_kafka() as broker, TemporaryDirectory() as folder, Site(broker, folder) as site:
        site.send(site.topics.interactions, table.to_pylist())
        click.echo(site.train_once("--numeric", "amount", "--categorical", "category").stdout)
        older = table.slice(0, round(_LEARNT_FROM * events))
        shuffled = np.random.default_rng(0).permutation(older["label"].to_numpy())
        site.send(site.topics.labels, pa.table({"id": older["id"], "label": shuffled}).to_pylist())
        click.echo(site.train_once().stdout)


if __name__ == "__main__":
    main()
