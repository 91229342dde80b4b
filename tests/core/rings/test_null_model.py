"""The random graph that rings are measured against."""

import numpy as np
import pytest

from sdgad_core.rings.graph import Graph
from sdgad_core.rings.null_model import NullModel


@pytest.mark.parametrize("two_sided", [False, True])
def test_the_null_model_keeps_every_degree_even_of_a_hub(two_sided):
    random, merchant = np.random.default_rng(0), (np.arange(300) < 20) & two_sided
    graph = Graph.of(
        300, random.integers(20, 300, 1500), np.minimum(random.zipf(1.6, 1500), 20) - 1
    )
    null = NullModel.fit(graph, merchant)
    pairs = null.pairs(np.arange(300))
    expected = np.bincount(pairs.ravel(), np.tile(null.chance(*pairs), 2))
    assert graph.degrees.max() > 240
    assert np.allclose(expected, graph.degrees, rtol=0.02)
