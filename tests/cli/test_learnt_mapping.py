"""A bundle records what only a whole file can show, since a topic's record comes alone."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pandas as pd
import pytest

import sdgad
from sdgad_core.bundle.manifest import read_manifest
from sdgad_io.files.messages import read_messages
from sdgad_io.values import parsing
from sdgad_schemas.settings.mapping import InputMapping
from tests.cli.workbench import refusal, run, scores_in, write_rows

TRAIN = "train events.csv --numeric amount --steps 20"


@pytest.fixture(autouse=True)
def folder(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_events(spelling="%F %R", payers=40, payees=80, events=600, account=int):
    random, start = Random(0), datetime(2026, 3, 1, tzinfo=UTC)
    rows = [
        {
            "id": n,
            "src": account(random.randrange(payers)),
            "dst": account(random.randrange(payees)),
            "time": (start + timedelta(hours=n)).strftime(spelling),
            "amount": random.randrange(100),
        }
        for n in range(events)
    ]
    write_rows("events.csv", rows)


def recorded(model="model"):
    return InputMapping.from_dict(read_manifest(Path(model)).mapping)


def scores(model="model"):
    run(f"score events.csv --model {model} --out scores.csv")
    return scores_in("scores.csv")


def test_a_settled_date_order_reaches_topics_and_yields_to_another_files_own():
    write_events("%m.%d.%Y %R")
    run(f"{TRAIN} --out model")
    mapping, expected = recorded(), scores()
    assert (
        parsing.iso_time(parsing.time("03.04.2026", "s", mapping.date_order))[:10] == "2026-03-04"
    )

    write_events("%m.%d.%Y %R", events=100)  # no date can tell
    assert scores() == pytest.approx(expected[:100], abs=1e-6)
    write_events("%d/%m/%Y %R")
    assert scores() == expected
    (messages,) = read_messages(Path("events.csv"), mapping, presumed_order=True)
    assert json.loads(messages[24][1])["time"] == "2026-03-02T00:00:00Z"
    assert "no such month" in refusal("score events.csv --model model --out s.csv --date-order mdy")


@pytest.mark.parametrize("account", [int, float])
def test_customers_and_terminals_that_share_numbers_are_kept_apart_unless_told_otherwise(account):
    write_events(account=account)
    assert "src 17 is not dst 17" in run(f"{TRAIN} --out model").stdout
    assert "bipartite" not in run(f"{TRAIN} --out told --bipartite").stdout
    assert read_manifest(Path("model")).version == read_manifest(Path("told")).version

    assert "bipartite" not in run(f"{TRAIN} --out joined --no-bipartite").stdout
    assert (recorded().bipartite, recorded("joined").bipartite) == (True, False)


def test_the_api_records_the_order_and_says_when_shared_numbers_are_in_doubt():
    write_events("%d/%m/%Y %R", payers=80)
    with pytest.warns(UserWarning, match="src and dst have numbers in common"):
        sdgad.train(pd.read_csv("events.csv"), numeric=["amount"], steps=20).save("model")
    assert (recorded().date_order, recorded().bipartite) == ("dmy", False)
