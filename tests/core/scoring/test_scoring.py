from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from sdgad_core.errors import ModelError
from sdgad_core.events.layout import Layout
from sdgad_core.scoring.scorer import Scorer
from sdgad_core.state import MemoryGraph
from tests.core.traffic import LAYOUT, bundle_of, traffic, untrained


@pytest.fixture(scope="module")
def bundle():
    return bundle_of(untrained())


def score(bundle, events, layout=LAYOUT):
    return Scorer(bundle, layout).score(MemoryGraph(layout).observe(events))


@pytest.mark.parametrize("size", [0, 1, 2500])
def test_each_event_gets_a_float64_score(bundle, size):
    scores = score(bundle, traffic(size)[0])
    assert (scores.shape, scores.dtype) == ((size,), np.float64)
    assert len(np.unique(scores)) == size
    assert ((scores > 0) & (scores < 1)).all()


def test_features_go_by_name_and_a_longer_history_is_cut(bundle):
    wide = Layout(("extra", "fee", "amount"), ("country", "category"), history=20)
    stored, _ = traffic(600, wide)
    events = np.zeros(600, LAYOUT.event)
    for field in ("id", "src", "dst", "time"):
        events[field] = stored[field]
    events["numeric"] = stored["numeric"][:, [2, 1]]
    events["categorical"] = stored["categorical"][:, [1]]
    np.testing.assert_array_equal(score(bundle, stored, wide), score(bundle, events))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"numeric": ("amount",)}, "numeric feature 'fee'.*are: amount"),
        ({"categorical": ()}, "categorical feature 'category'.*are: none"),
        ({"history": 3}, "history of 8.*only 3"),
    ],
)
def test_a_model_that_needs_more_than_is_stored_is_refused(bundle, change, message):
    with pytest.raises(ModelError, match=message):
        Scorer(bundle, replace(LAYOUT, **change))


def test_odd_events_get_sound_scores(bundle):
    """Extreme and missing numbers, unseen categories, self-payments, centuries apart and late."""
    random = np.random.default_rng(0)
    events, _ = traffic(1000)
    events["numeric"] = random.choice([3e38, -3e38, 1e-45, 0, np.nan], (1000, 2))
    events["categorical"] = random.choice([0, 77, 2**63 - 1, -(2**63)], (1000, 1))
    events["dst"][::5] = events["src"][::5]
    events["time"][::3] = random.integers(-(10**16), 10**17, 334)
    scores = score(bundle, events)
    assert ((scores > 0) & (scores < 1)).all()


def test_threads_share_a_scorer(bundle):
    scorer = Scorer(bundle, LAYOUT)
    batches = [MemoryGraph(LAYOUT).observe(traffic(300, seed=seed)[0]) for seed in range(12)]
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(scorer.score, batches))
    assert threadpool_info() == before
    np.testing.assert_array_equal(together, list(map(scorer.score, batches)))
