"""`sdgad simulate`."""

from functools import partial
from pathlib import Path

import click

from sdgad_cli.options import table_option
from sdgad_cli.output.progress import progress_bars
from sdgad_cli.output.text import suggest
from sdgad_schemas.durations import microseconds

_share_option = partial(click.option, metavar="SHARE", type=click.FloatRange(0, 1), default=0.0)


@click.command()
@table_option
@click.option("--events", metavar="N", type=int, default=100_000, show_default=True)
@click.option("--accounts", metavar="N", type=int, help="[default: one for every 50 events]")
@click.option(
    "--rings", metavar="N", type=click.IntRange(min=0), default=0, help="Fraud rings to add."
)
@click.option("--seed", metavar="N", type=click.IntRange(min=0), default=0, show_default=True)
@_share_option("--retries", help="Payments sent again under their ids, 1 to 3 s later.")
@_share_option("--captures", help="Payments sent again within two days, with a larger amount.")
@_share_option("--wrong-clocks", help="Payments dated up to an hour ahead, or years back.")
@click.option(
    "--max-delay",
    metavar="DURATION",
    default="0",
    help="Order the rows as they would arrive, each up to this long after its time.",
)
def simulate(
    out: Path,
    events: int,
    accounts: int | None,
    rings: int,
    seed: int,
    max_delay: str,
    **shares: float,
) -> None:
    """Write labelled synthetic payments, about 1% of them fraud."""
    from sdgad_io.files.writing import check_output, write_table
    from sdgad_train import synthetic

    check_output(out)
    delay = microseconds("--max-delay", max_delay, brief=True, zero=True) / 1e6
    rates = synthetic.FaultRates(max_delay=delay, **shares)
    with progress_bars() as progress:
        progress("Simulating", None)
        payments = synthetic.simulate(events, accounts, seed, rings)
        if rates != synthetic.FaultRates():
            payments = synthetic.deliver(payments, rates, seed).select(payments.column_names)
        write_table(payments, out, progress)
    repeats = f" and {len(payments) - events:,} repeats" if len(payments) > events else ""
    click.echo(f"Wrote {events:,} payments{repeats} to {out}.")
    if rings:
        suggest("rings", out, numeric="amount")
    else:
        suggest("train", out, numeric="amount", categorical="category", out="model")
