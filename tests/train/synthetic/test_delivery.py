"""Retries, captures, wrong clocks and delays."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from sdgad_cli.commands.simulate import simulate as command
from sdgad_train.synthetic import DeliveryFault, FaultRates, deliver, simulate

DAY = 86_400

TIDY = simulate(5000, seed=2)
RATES = FaultRates(retries=0.2, captures=0.1, wrong_clocks=0.04, max_delay=600)


@pytest.fixture(scope="module")
def delivered():
    """Each row beside the payment that it came from."""
    rows = deliver(TIDY, RATES).to_pandas()
    return rows.merge(TIDY.to_pandas(), "left", "id", suffixes=("", "_true"))


def test_no_mess_changes_nothing_and_a_seed_fixes_any_other():
    assert deliver(TIDY, FaultRates()).select(TIDY.column_names) == TIDY
    assert deliver(TIDY, RATES, 1) == deliver(TIDY, RATES, 1) != deliver(TIDY, RATES, 2)


@pytest.mark.parametrize(
    ("fault", "share", "earliest", "latest"),
    [
        (DeliveryFault.NONE, 0.96, 0, 0),
        (DeliveryFault.RETRY, 0.2 * 0.96, 1, 3),
        (DeliveryFault.CAPTURE, 0.1 * 0.96, 60, 2 * DAY),
        (DeliveryFault.AHEAD, 0.02, 60, 59 * 60),
        (DeliveryFault.BEHIND, 0.02, -5 * 365 * DAY, -2 * 365 * DAY),
    ],
)
def test_a_flaw_changes_only_what_it_should(delivered, fault, share, earliest, latest):
    rows = delivered[delivered.fault == fault]
    assert abs(len(rows) - share * len(TIDY)) < 4 * (share * (1 - share) * len(TIDY)) ** 0.5
    assert (rows.time - rows.time_true).between(earliest, latest).all()
    assert (np.sign(rows.amount - rows.amount_true) == (fault == DeliveryFault.CAPTURE)).all()
    for name in "src", "dst", "category", "label":
        assert rows[name].equals(rows[f"{name}_true"])


def test_rows_come_as_they_would_arrive_and_each_payment_before_its_copies(delivered):
    assert delivered.arrival.is_monotonic_increasing
    is_copy = delivered.fault.isin([DeliveryFault.RETRY, DeliveryFault.CAPTURE])
    assert is_copy.equals(delivered.id.duplicated())
    firsts = delivered[~is_copy]
    assert len(firsts) == len(TIDY)
    assert (firsts.arrival - firsts.time_true).between(0, RATES.max_delay).all()
    assert not firsts.time_true.is_monotonic_increasing


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        ("", FaultRates()),
        ("--retries 0.2 --captures 0.1 --wrong-clocks 0.04 --max-delay 10m", RATES),
    ],
)
def test_the_command_writes_that_mess_in_the_usual_columns(flags, rates, tmp_path):
    out = tmp_path / "payments.parquet"
    done = CliRunner().invoke(command, f"--out {out} --events 5000 --seed 2 {flags}")
    assert done.exit_code == 0, done.output
    assert pd.read_parquet(out).equals(
        deliver(TIDY, rates, 2).select(TIDY.column_names).to_pandas()
    )
