import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from sdgad_schemas.errors import UserError
from sdgad_train.synthetic import FRAUD, Kind, simulate, simulate_with_kinds
from sdgad_train.synthetic.scenarios import LOOK_ALIKES

HOUR, DAY = 3600, 86_400


@pytest.fixture(scope="module")
def payments():
    table = simulate_with_kinds(200_000, 4000, seed=1)
    return {name: np.array(table[name].to_pylist()) for name in table.column_names}


def codes(values):
    return np.unique(values, return_inverse=True)[1]


def bins(values, count=20):
    return np.searchsorted(np.quantile(values, np.linspace(0, 1, count)[1:-1]), values)


def recent(accounts, times, window):
    """How many earlier payments each account had within `window` seconds."""
    keys = codes(accounts) * 10**10 + times
    ordered = np.sort(keys)
    return np.searchsorted(ordered, keys) - np.searchsorted(ordered, keys - window)


@pytest.mark.parametrize(("events", "accounts"), [(100, 10), (101, 100_000), (20_000, 10)])
def test_any_size_gives_just_so_many_sound_payments_in_time_order(events, accounts):
    table = simulate(events, accounts, seed=0)
    found = table.to_pydict()
    assert table.column_names == ["id", "src", "dst", "time", "amount", "category", "label"]
    assert len(set(found["id"])) == len(table) == events
    assert len({*found["src"], *found["dst"]}) <= accounts
    assert all(src != dst for src, dst in zip(found["src"], found["dst"], strict=True))
    assert found["time"] == sorted(found["time"])
    assert 1.70e9 < found["time"][0] < found["time"][-1] < 1.72e9
    assert min(found["amount"]) > 0
    assert sum(found["label"]) == round(events / 100)


@pytest.mark.parametrize(("events", "accounts"), [(99, 10), (100, 9), (-1, None)])
def test_too_small_a_world_is_refused(events, accounts):
    with pytest.raises(UserError, match="at least 100 events and 10 accounts"):
        simulate(events, accounts)


def test_the_seed_fixes_everything():
    assert simulate(500, 20, seed=3) == simulate(500, 20, seed=3) != simulate(500, 20, seed=4)


@pytest.mark.parametrize("seed", range(10))
def test_every_stretch_of_a_small_file_has_fraud(seed):
    (frauds,) = np.nonzero(simulate(5000, seed=seed)["label"].to_numpy())
    assert np.diff([0, *frauds, 5000]).max() < 5000 * 0.12


def test_every_kind_occurs_and_only_fraud_is_labelled(payments):
    assert set(payments["kind"]) == {Kind.EVERYDAY, *FRAUD, *LOOK_ALIKES}
    np.testing.assert_array_equal(payments["label"], np.isin(payments["kind"], list(FRAUD)))


def test_rings_come_on_request_and_are_labelled():
    found = simulate_with_kinds(20_000, 1000, seed=1, rings=1).to_pydict()
    assert set(found["kind"]) == {Kind.EVERYDAY, *FRAUD, *LOOK_ALIKES, Kind.RING}
    assert found["label"] == [kind in (*FRAUD, Kind.RING) for kind in found["kind"]]


def test_payments_have_rhythms_heavy_tails_and_newcomers(payments):
    by_hour = np.bincount(payments["time"] % DAY // HOUR)
    assert by_hour[12] > 10 * by_hour[3]
    assert payments["amount"].max() > 50 * np.median(payments["amount"])
    for side, ratio in (("src", 10), ("dst", 100)):
        counts = np.bincount(codes(payments[side]))
        assert counts.max() > ratio * np.median(counts)
    _, first, counts = np.unique(payments["src"], return_index=True, return_counts=True)
    assert np.sum((first > len(payments["src"]) / 2) & (counts >= 10)) > 50


FIELDS = {
    "id": lambda p: bins(codes(p["id"])),
    "id's last digit": lambda p: codes([name[-1] for name in p["id"]]),
    "src's spelling": lambda p: bins(codes(p["src"])),
    "dst's spelling": lambda p: bins(codes(p["dst"])),
    "src": lambda p: codes(p["src"]),
    "dst": lambda p: codes(p["dst"]),
    "hour": lambda p: p["time"] % DAY // HOUR,
    "amount": lambda p: bins(p["amount"]),
    "cents": lambda p: np.rint(p["amount"] * 100).astype(int) % 100,
    "category": lambda p: codes(p["category"]),
}


@pytest.mark.parametrize("field", FIELDS)
def test_no_single_field_gives_fraud_away(payments, field):
    """Each value's fraud rate in the first half is its score in the second."""
    groups, labels = FIELDS[field](payments), payments["label"]
    half, size = len(labels) // 2, groups.max() + 1
    frauds = np.bincount(groups[:half], labels[:half], size)
    rates = (frauds + 0.1) / (np.bincount(groups[:half], minlength=size) + 10)
    assert 0.3 < roc_auc_score(labels[half:], rates[groups[half:]]) < 0.7


def test_history_finds_fraud_though_a_plain_count_also_finds_the_look_alikes(payments):
    times, labels = payments["time"], payments["label"]
    received = recent(payments["dst"], times, HOUR) * (payments["category"] == "transfer")
    velocity = np.maximum(recent(payments["src"], times, HOUR), received)
    assert roc_auc_score(labels, velocity) > 0.85
    assert 0.1 < average_precision_score(labels, velocity) < 0.7
    assert {Kind.BURST, Kind.COLLECTION} <= set(payments["kind"][velocity >= 3])
