"""`sdgad simulate`."""

from pathlib import Path

import click

from sdgad_cli.files import suggest, table_option
from sdgad_cli.progress import progress_bars


@click.command()
@table_option
@click.option("--events", metavar="N", type=int, default=100_000, show_default=True)
@click.option("--accounts", metavar="N", type=int, help="[default: one for every 50 events]")
@click.option(
    "--rings", metavar="N", type=click.IntRange(min=0), default=0, help="Fraud rings to add."
)
@click.option("--seed", metavar="N", type=click.IntRange(min=0), default=0, show_default=True)
def simulate(out: Path, events: int, accounts: int | None, rings: int, seed: int) -> None:
    """Write labelled synthetic payments, about 1% of them fraud."""
    from sdgad_io.files import check_output, write_table
    from train import simulator

    check_output(out)
    with progress_bars() as progress:
        progress("Simulating", None)
        payments = simulator.simulate(events, accounts, seed, rings)
        write_table(payments, out, progress)
    click.echo(f"Wrote {events:,} payments to {out}.")
    if rings:
        suggest("rings", out, "--numeric", "amount")
        return
    suggest("train", out, "--numeric", "amount", "--categorical", "category", "--out", "model")
