"""python -m benchmarks.detection --data DIR --results DIR [SUITE...]"""

import signal
import sys
from contextlib import closing
from math import inf
from pathlib import Path

import click

from benchmarks.detection.runs import Store
from benchmarks.detection.sets import SETS
from benchmarks.detection.suites import SUITES, plan
from benchmarks.detection.tables import LEGEND, render
from benchmarks.detection.workers import work

_COUNT = click.IntRange(min=1)


def _sets(context: click.Context, option: click.Parameter, text: str) -> list[str]:
    names = dict.fromkeys(text.replace(",", " ").split())
    return [click.Choice(list(SETS)).convert(name, option, context) for name in names]


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(SUITES)), metavar="[SUITE]...")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of data sets.",
)
@click.option(
    "--results",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder of finished runs. Use a new one when the code changes.",
)
@click.option("--sets", default="", callback=_sets, help=f"Some of {','.join(SETS)}.")
@click.option("--seeds", type=_COUNT, default=5, help="Runs of each row, with seeds from 0.")
@click.option("--jobs", type=_COUNT, default=1, help="Worker processes, of one thread each.")
@click.option("--device", default="cpu", help="cpu, cuda or cuda:N.")
@click.option("--steps", type=_COUNT, help="Steps of descent. Each number has its own results.")
@click.option("--minutes", type=click.FloatRange(min=0), default=inf, help="Start no run later.")
@click.option("--print-only", is_flag=True, help="Run nothing.")
def main(
    names: tuple[str, ...],
    data: Path | None,
    results: Path,
    sets: list[str],
    seeds: int,
    jobs: int,
    device: str,
    steps: int | None,
    minutes: float,
    print_only: bool,
) -> None:
    """Perform the runs that have no result yet, and print the tables.

    The suites are default, trees, reports, entities, encoders, ablations, labels, partial,
    chargebacks and sweeps. Without any, all.
    """
    suites, store = [SUITES[name] for name in names or SUITES], Store(results)
    failed = 0
    if not print_only:
        if data is None:
            raise click.UsageError("Give --data, or --print-only.")
        results.mkdir(parents=True, exist_ok=True)
        runs = [run for run in plan(suites, sets, seeds, steps) if run not in store]
        with closing(work(runs, data, store, device, jobs, 60 * minutes)) as outcomes:
            for number, (run, outcome) in enumerate(outcomes, 1):
                if isinstance(outcome, str):
                    failed += 1
                    news = f"failed: {outcome}"
                else:
                    news = f"trained in {outcome.training_seconds:.0f} s"
                click.echo(f"[{number}/{len(runs)}] {run.name} {news}", err=True)
        if left := sum(run not in store for run in runs):
            click.echo(f"Runs left: {left}. The same command resumes them.", err=True)

    click.echo(LEGEND)
    tables = {table.title: (table, suite.sets) for suite in suites for table in suite.tables}
    for table, its_sets in tables.values():
        click.echo("\n" + render(table, store, sets or its_sets, steps))
    if failed:
        raise click.ClickException(f"Runs that failed: {failed}.")


if __name__ == "__main__":
    # SIGTERM unwinds as Ctrl-C does, so that no worker is left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    main()
