"""How soon a promotion or a rollback takes effect under load, and that it loses nothing.

python -m benchmarks.loop.swaps --rate 2000
"""

import json
import statistics
import subprocess
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from sdgad_core.bundle.manifest import read_manifest
from tests.kafka.harness.site import SDGAD, Site, apache_kafka, backtest, wait_until

_FEATURES = ("--numeric", "amount", "--categorical", "category")
_PAUSE = 7.0  # seconds between commands: what is not over by then counts as never over


def swap(site: Site, version: str, *command: str) -> tuple[float, float]:
    """Seconds from the command's start to the new version's first score, and the old one's last."""
    scores, first, last = site.scores, float("inf"), 0.0
    seen, began = scores.count(), time.monotonic()
    with subprocess.Popen(
        [SDGAD, "model", *command], env=site.environment, stdout=subprocess.DEVNULL
    ):
        while (now := time.monotonic() - began) < _PAUSE:
            scores.count()
            new = [version.encode() in message.value() for message in scores.values[seen:]]
            seen += len(new)
            if any(new):
                first = min(first, now)
            if not all(new):
                last = now
            time.sleep(0.02)
    return first, last


@click.command(help=__doc__)
@click.option("--rate", default=2000, show_default=True, help="Events a second.")
@click.option("--swaps", default=10, show_default=True)
def main(rate: int, swaps: int) -> None:
    with apache_kafka() as broker, TemporaryDirectory() as folder, Site(broker, folder) as site:
        file, expected = Path(folder, "events.parquet"), {}
        site.run("simulate", "--out", file, "--events", int(rate * _PAUSE * (swaps + 2)))
        site.run("simulate", "--out", "small.csv", "--events", 20_000, "--seed", 1)
        for seed in (0, 1):
            model = Path(folder, f"model-{seed}")
            site.run("train", "small.csv", *_FEATURES, "--seed", seed, "--out", model)
            site.run("model", "push", model)
            expected[read_manifest(model).version] = backtest(file, model, Path(folder, "out.csv"))
        old, new = expected
        site.worker().wait_until_working()

        replay = [str(SDGAD), "replay", str(file), "--rate", str(rate)]
        with subprocess.Popen(replay, env=site.environment, stdout=subprocess.DEVNULL):
            wait_until(site.scores.count, "the first score")
            turns = [(new, "promote", new), (old, "rollback")] * (swaps // 2)
            timings = [swap(site, *turn) for turn in turns]
        worst = site.assert_follows(expected)
        versions = Counter(json.loads(message.value())["model"] for message in site.scores.values)

    click.echo(f"{versions.total():,} scores, each once, by version: {dict(versions)}")
    click.echo(f"largest difference from that version's backtest: {worst:.1e}")
    names = ("first score of the new version", "last score of the old")
    for name, seconds in zip(names, zip(*timings, strict=True), strict=True):
        click.echo(
            f"{name}: median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"
        )


if __name__ == "__main__":
    main()
