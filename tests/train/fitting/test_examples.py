import numpy as np
import pytest

from sdgad_core.events.layout import Layout
from sdgad_core.scoring.scorer import Scorer
from sdgad_core.state import MemoryGraph
from sdgad_io.datasets.source import ArraySource, Outcomes
from sdgad_io.progress import silent
from sdgad_schemas.errors import UserError
from sdgad_train.evaluation.split import divide
from sdgad_train.fitting.examples import capacity, collect, draw
from tests.core.traffic import LAYOUT, bundle_of, traffic, untrained


def test_the_parts_cover_every_event_in_order():
    assert divide(10, (0.4, 0.2, 0.4)) == (range(4), range(4, 6), range(6, 10))
    assert divide(7, (0.7, 0.3, 0)) == (range(5), range(5, 7), range(0))


@pytest.mark.parametrize("split", [(70, 15, 15), (0.5, 0.1, 0.1), (1.2, -0.2, 0), (1, np.nan, 0)])
def test_shares_must_add_up_to_one(split):
    with pytest.raises(UserError, match="--split"):
        divide(10, split)


def sample_of(counts, limit):
    """Of a part with so many normal events, anomalies and unlabelled events."""
    random = np.random.default_rng(0)
    part = random.permutation(np.repeat([0, 1, np.nan], counts))
    labels = np.concatenate([np.ones(7), part, np.ones(7)]).astype(np.float32)
    sample = draw(
        Outcomes(labels, np.zeros(len(labels), bool)), range(7, 7 + len(part)), limit, random
    )
    assert (np.diff([6, *sample.positions, 7 + len(part)]) > 0).all()
    np.testing.assert_array_equal(sample.labels, labels[sample.positions])
    return sample


@pytest.mark.parametrize(
    ("counts", "kept"),
    [
        ([30, 5, 40], [30, 5, 40]),
        ([900, 20, 0], [80, 20, 0]),
        ([900, 300, 0], [50, 50, 0]),
        ([10, 300, 500], [10, 45, 45]),
    ],
)
def test_a_sample_keeps_rare_classes_whole_and_weighs_back_to_the_part(counts, kept):
    sample = sample_of(counts, limit=100)
    classes = np.nan_to_num(sample.labels, nan=2).astype(int)
    assert np.bincount(classes, minlength=3).tolist() == kept
    assert np.bincount(classes, sample.weights, minlength=3) == pytest.approx(counts)


@pytest.mark.parametrize(
    ("counts", "normals"),
    [([0, 5, 900], 900), ([50, 5, 900], 950), ([900, 5, 50], 900), ([20_000, 5, 30_000], 20_000)],
)
def test_unlabelled_events_stand_in_for_normal_ones_only_where_those_are_few(counts, normals):
    sample = sample_of(counts, limit=100)
    assert sample.weights[sample.normal].sum() == pytest.approx(normals)


def test_wide_events_lower_the_capacity():
    wide = Layout(tuple(f"f{place}" for place in range(256)), (), history=32)
    assert 0 < capacity(wide) * 2 * 32 * wide.entry.itemsize < 500e6


def test_an_example_sees_the_events_that_were_not_kept(monkeypatch):
    monkeypatch.setattr("sdgad_io.datasets.source.CHUNK", 64)
    source = ArraySource(LAYOUT, *traffic(500))
    positions = np.array([0, 63, 64, 300, 410])
    whole = MemoryGraph(LAYOUT).observe(next(source.chunks(500)).events)
    score = Scorer(bundle_of(untrained()), LAYOUT).score
    kept = collect(source, positions, np.zeros(0, LAYOUT.event), silent)
    np.testing.assert_allclose(score(kept), score(whole)[positions], rtol=0, atol=1e-6)


def test_a_probe_sees_the_history_of_its_time_and_enters_none(monkeypatch):
    """So a probe that copies an event scores as that event does."""
    monkeypatch.setattr("sdgad_io.datasets.source.CHUNK", 64)
    source = ArraySource(LAYOUT, *traffic(500))
    events, copied = next(source.chunks(500)).events, [0, 63, 64, 64, 300, 499]
    score = Scorer(bundle_of(untrained()), LAYOUT).score
    expected = score(MemoryGraph(LAYOUT).observe(events))
    found = score(collect(source, np.arange(500), events[copied], silent))
    np.testing.assert_allclose(found, [*expected, *expected[copied]], rtol=0, atol=1e-6)
