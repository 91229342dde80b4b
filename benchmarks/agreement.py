"""Streams a whole file on Apache Kafka, and compares every score and alert with `sdgad score`.

python -m benchmarks.agreement FILE --model DIR [--faults]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tests.kafka.harness.site import Site, apache_kafka, backtest


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--model", required=True, type=click.Path(resolve_path=True, path_type=Path))
@click.option("--faults", is_flag=True, help="kill -9 each role twice, and add a worker.")
def main(file: Path, model: Path, faults: bool) -> None:
    with apache_kafka() as broker, TemporaryDirectory() as folder, Site(broker, folder) as site:
        expected = backtest(file, model, Path(folder, "scores.csv"))
        if faults:
            site.run("replay", file, "--model", model)
            site.survive_faults(model, len(expected), "--max-batches-ahead", 8)
        else:
            for worker in [site.worker("--model", model) for _ in range(2)]:
                worker.wait_until_working()
            site.run("replay", file, "--model", model)
        worst = site.assert_equals(expected, seconds=1800)
    alerts = sum(flagged for _, flagged in expected.values())
    click.echo(f"{len(expected):,} scores and {alerts:,} alerts, each once; worst gap {worst:.1e}")


if __name__ == "__main__":
    main()
