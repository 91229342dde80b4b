"""Retries, captures, wrong clocks and delays."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from sdgad_cli.commands.simulate import simulate as command
from sdgad_train.synthetic import Flaw, Mess, mess_up, simulate

DAY = 86_400

TIDY = simulate(5000, seed=2)
MESS = Mess(retries=0.2, captures=0.1, wrong_clocks=0.04, max_delay=600)


@pytest.fixture(scope="module")
def messy():
    """Each row beside the payment that it came from."""
    rows = mess_up(TIDY, MESS).to_pandas()
    return rows.merge(TIDY.to_pandas(), "left", "id", suffixes=("", "_true"))


def test_no_mess_changes_nothing_and_a_seed_fixes_any_other():
    assert mess_up(TIDY, Mess()).select(TIDY.column_names) == TIDY
    assert mess_up(TIDY, MESS, 1) == mess_up(TIDY, MESS, 1) != mess_up(TIDY, MESS, 2)


@pytest.mark.parametrize(
    ("flaw", "share", "earliest", "latest"),
    [
        (Flaw.NONE, 0.96, 0, 0),
        (Flaw.RETRY, 0.2 * 0.96, 1, 3),
        (Flaw.CAPTURE, 0.1 * 0.96, 60, 2 * DAY),
        (Flaw.AHEAD, 0.02, 60, 59 * 60),
        (Flaw.BEHIND, 0.02, -5 * 365 * DAY, -2 * 365 * DAY),
    ],
)
def test_a_flaw_changes_only_what_it_should(messy, flaw, share, earliest, latest):
    rows = messy[messy.flaw == flaw]
    assert abs(len(rows) - share * len(TIDY)) < 4 * (share * (1 - share) * len(TIDY)) ** 0.5
    assert (rows.time - rows.time_true).between(earliest, latest).all()
    assert (np.sign(rows.amount - rows.amount_true) == (flaw == Flaw.CAPTURE)).all()
    for name in "src", "dst", "category", "label":
        assert rows[name].equals(rows[f"{name}_true"])


def test_rows_come_as_they_would_arrive_and_each_payment_before_its_copies(messy):
    assert messy.arrival.is_monotonic_increasing
    is_copy = messy.flaw.isin([Flaw.RETRY, Flaw.CAPTURE])
    assert is_copy.equals(messy.id.duplicated())
    firsts = messy[~is_copy]
    assert len(firsts) == len(TIDY)
    assert (firsts.arrival - firsts.time_true).between(0, MESS.max_delay).all()
    assert not firsts.time_true.is_monotonic_increasing


@pytest.mark.parametrize(
    ("flags", "mess"),
    [("", Mess()), ("--retries 0.2 --captures 0.1 --wrong-clocks 0.04 --max-delay 10m", MESS)],
)
def test_the_command_writes_that_mess_in_the_usual_columns(flags, mess, tmp_path):
    out = tmp_path / "payments.parquet"
    done = CliRunner().invoke(command, f"--out {out} --events 5000 --seed 2 {flags}")
    assert done.exit_code == 0, done.output
    assert pd.read_parquet(out).equals(mess_up(TIDY, mess, 2).select(TIDY.column_names).to_pandas())
