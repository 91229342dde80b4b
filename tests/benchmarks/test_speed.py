"""The parts of the speed benchmark that need no broker."""

from itertools import count

import click
import pytest

from benchmarks.speed.bench import kept_turns
from benchmarks.speed.feedback import PLAIN, RATE, against_plain, handbook


def test_a_stopped_comparison_resumes_after_its_last_whole_turn(tmp_path):
    file, calls = tmp_path / "turns.json", count(1)

    def case():
        if (call := next(calls)) == 4:
            raise InterruptedError
        return {"call": call}

    cases = {"a": case, "b": case}
    with pytest.raises(InterruptedError):
        kept_turns(file, cases, runs=2)
    turns = kept_turns(file, cases, runs=2)
    assert [[turn[name]["call"] for name in cases] for turn in turns] == [[1, 2], [5, 6]]
    with pytest.raises(click.ClickException, match="other cases"):
        kept_turns(file, {"a": case}, runs=2)


def test_a_case_is_compared_by_its_cost():
    found = against_plain({PLAIN: {RATE: 50}, "slower": {RATE: 40}})
    assert [own["more CPU per event than plain, %"] for own in found.values()] == [0, 25]


def test_payers_get_a_few_seeded_devices_and_cards_and_some_payments_lack_them(tmp_path):
    rows = (f"{n % 10},{n % 7},2018-06-01T00:00:00,5,0\n" for n in range(3000))
    (file := tmp_path / "h.csv").write_text("customer,terminal,time,amount,fraud\n" + "".join(rows))
    table = handbook(file, 2000)
    assert len(table) == 2000
    assert table == handbook(file, 2000)
    assert len(table["card"].drop_null().unique()) == 30
    assert 30 < len(table["device"].drop_null().unique()) < 100
    assert 0 < table["card"].null_count < table["device"].null_count < 500
