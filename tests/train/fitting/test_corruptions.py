import numpy as np
import pytest

from sdgad_core.events.layout import DAY, Layout
from sdgad_train.fitting.corruptions import corrupt
from tests.core.traffic import traffic


def corrupted(normal, count=2000):
    return corrupt(normal, count, np.random.default_rng(0))


def test_corruptions_are_new_events_of_real_accounts_within_the_span():
    normal, _ = traffic(1000)
    untouched, copies = normal.tobytes(), corrupted(normal)
    assert normal.tobytes() == untouched
    assert (np.diff([normal["time"][0], *copies["time"], normal["time"][-1]]) >= 0).all()
    assert len({*copies["id"], *normal["id"]}) == 3000
    for field in ("src", "dst", "categorical"):
        assert np.isin(copies[field], normal[field]).all()


def test_each_kind_is_made():
    """Every event has a time, a payer and an amount of its own."""
    normal, _ = traffic(1000, Layout(("amount",), (), 1))
    normal["src"] = np.arange(1000)
    copies = corrupted(normal)
    originals = normal[copies["src"]]
    moved, redirected = (copies[field] != originals[field] for field in ("time", "dst"))
    altered = ~np.isin(copies["numeric"][:, 0], normal["numeric"])
    kinds = [moved & ~redirected, ~moved & redirected, moved & redirected, altered]
    assert np.mean(kinds, 1) == pytest.approx([0.55, 0.15, 0.1, 0.2], abs=0.03)
    assert np.mean(copies["numeric"][altered] > originals["numeric"][altered]) > 0.7


def test_a_moved_time_is_no_finer_than_the_real_ones():
    normal, _ = traffic(5000)
    normal["time"] -= normal["time"] % DAY
    assert not (corrupted(normal)["time"] % DAY).any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[np.nan], [0], [3e38, -3e38]], ids=str)
def test_no_number_becomes_infinite(values):
    normal, _ = traffic(100)
    normal["numeric"] = np.random.default_rng(0).choice(values, (100, 2))
    assert not np.isinf(corrupted(normal)["numeric"]).any()
