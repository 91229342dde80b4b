"""Each option's fraud shows where it is meant to, and nowhere else."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from sdgad_schemas.errors import UserError
from sdgad_train.synthetic import Kind, Mix, charge_back, simulate, simulate_with_kinds

HOUR, DAY = 3600, 86_400
OPTIONS = {
    "compromised_terminals": [Kind.TERMINAL],
    "device_farms": [Kind.DEVICE_FARM],
    "card_testing": [Kind.CARD_SWEEP, Kind.CARD_GUESSING],
    "cash": [Kind.CASH],
}


def only(events=60_000, **shares):
    return simulate_with_kinds(events, mix=Mix(account_fraud=0, **shares)).to_pandas()


@pytest.fixture(scope="module")
def farmed():
    return only(device_farms=0.015)


@pytest.mark.parametrize(
    ("option", "columns"),
    list(zip(OPTIONS, [[], ["device"], ["device", "card"], []], strict=True)),
)
def test_an_option_takes_its_share_and_leaves_the_other_payments_as_they_are(option, columns):
    plain = simulate_with_kinds(5000, rings=1).to_pandas().drop(columns="id")
    mixed = simulate_with_kinds(5000, rings=1, mix=Mix(**{option: 0.02})).to_pandas()
    assert [name for name in mixed if name not in plain] == ["id", *columns]
    taken = mixed["kind"].isin(OPTIONS[option])
    assert (len(mixed), taken.sum()) == (5000, 100)
    assert set(mixed["label"][taken]) == {option != "cash"}
    assert len(mixed[~taken].merge(plain)) == 4900


@pytest.mark.parametrize(("events", "accounts"), [(100, 10), (100, 100_000), (20_000, 10)])
@pytest.mark.parametrize("share", [0.01, 0.1])
def test_all_options_fit_together_at_any_size(events, accounts, share):
    mix = Mix(account_fraud=share, **dict.fromkeys(OPTIONS, share))
    table = simulate(events, accounts, mix=mix)
    assert table == simulate(events, accounts, mix=mix)
    assert len(table) == events
    assert table["label"].to_numpy().sum() == 4 * round(events * share)
    assert np.all(np.diff(table["time"]) >= 0)


@pytest.mark.parametrize("share", [-0.01, 0.11, np.nan])
def test_a_share_that_cannot_be_had_is_refused(share):
    with pytest.raises(UserError, match=r"--device-farms takes a share .* 0 to 0\.1"):
        Mix(device_farms=share)


def test_a_farms_payments_are_its_victims_own(farmed):
    fields = ["id", "src", "dst", "time", "amount", "category"]
    assert farmed[fields].equals(only()[fields])
    for clue in (
        farmed["amount"],
        farmed["time"] % DAY,
        farmed["time"],
        farmed.groupby("src")["time"].diff().fillna(0),
        farmed.duplicated(["src", "dst"]),
        farmed["device"].rank().fillna(farmed["device"].count() / 2),
    ):
        assert 0.4 < roc_auc_score(farmed["label"], clue) < 0.6


def test_a_farms_device_serves_many_accounts_for_a_few_hours(farmed):
    frauds = farmed[farmed["label"] == 1]
    assert not farmed["device"][farmed["label"] == 0].isin(frauds["device"]).any()
    assert frauds.groupby("device")["time"].agg(np.ptp).max() <= 6 * HOUR
    assert frauds.groupby("device")["src"].nunique().median() >= 10
    assert np.diff([0, *frauds.index, len(farmed)]).max() < 0.12 * len(farmed)


def test_neither_a_new_device_nor_a_shared_one_finds_a_farm_but_both_do(farmed):
    assert 0.05 < farmed["device"].isna().mean() < 0.15
    known = farmed.dropna(subset="device")
    first_use = ~known.duplicated(["src", "device"])
    accounts = first_use.groupby(known["device"]).cumsum()
    age = known["time"] - known.groupby("device")["time"].transform("min")
    settled = known["time"] > known["time"].min() + 10 * DAY

    def precision(clue):
        return average_precision_score(known["label"][settled], clue[settled])

    assert max(map(precision, (first_use, -age, accounts))) < 0.4
    assert precision(accounts * (age < 6 * HOUR)) > 0.85


def test_a_terminal_is_compromised_for_weeks_and_has_honest_payments_meanwhile():
    payments = only(compromised_terminals=0.01)
    fields = ["id", "src", "dst", "time", "amount"]
    assert payments[fields].equals(only()[fields])
    frauds = payments[payments["label"] == 1]
    assert "transfer" not in set(frauds["category"])
    spans = frauds.groupby("dst")["time"].agg(["min", "max"])
    assert len(spans) >= 8
    assert 7 * DAY < (spans["max"] - spans["min"]).median() <= 28 * DAY
    there = payments.join(spans, on="dst")
    meanwhile = there["label"][there["time"].between(there["min"], there["max"])]
    assert 0.3 < meanwhile.groupby(there["dst"]).mean().median() < 0.9


def test_cards_are_tested_in_bursts_over_many_cards_or_on_one():
    payments = only(card_testing=0.01)
    tests = payments[payments["label"] == 1]
    assert tests["amount"].median() < 2
    assert tests.groupby("device")["time"].agg(np.ptp).max() < HOUR / 4
    sweeps, guesses = (tests[tests["kind"] == kind] for kind in OPTIONS["card_testing"])
    assert sweeps.groupby("device")["card"].nunique().min() >= 5
    assert set(guesses.groupby("device")["card"].nunique()) == {1}
    assert tests["card"].isin(payments["card"][payments["label"] == 0]).mean() > 0.9
    assert payments["card"].isna().equals(payments["category"] == "transfer")


def test_cash_has_a_card_and_neither_payee_nor_device():
    payments = only(5000, cash=0.05, card_testing=0.01)
    cash = payments[payments["dst"].isna()]
    assert cash.equals(payments[payments["category"] == "cash"])
    assert (len(cash), cash["card"].count(), cash["device"].count()) == (250, 250, 0)
    assert not (cash["amount"] % 20).any()


def test_chargebacks_come_late_miss_some_fraud_and_withdraw_their_mistakes():
    payments = simulate(50_000)
    labels = charge_back(payments).to_pandas()
    assert labels["labeled_at"].is_monotonic_increasing
    labels = pd.merge(labels, payments.to_pandas(), on="id", suffixes=("", "_true"))
    first, last = (labels.drop_duplicates("id", keep=keep) for keep in ("first", "last"))
    assert first["label"].all()
    assert last["label"].equals(last["label_true"])
    assert 0.8 * 500 < last["label"].sum() < 0.9 * 500
    assert 0 < (last["label"] == 0).sum() < 0.05 * len(last)
    days = (first["labeled_at"] - first["time"]) / DAY
    assert 1 <= days.min() < 5 < days.median() < 10 < 40 < days.max()
