"""The compiled summaries are the torch modules', column for column."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sdgad_core.inputs import Preparation
from sdgad_core.inputs.activity import PAUSE
from sdgad_core.inputs.clock import SESSION
from sdgad_core.layout import DAY, SECOND, Layout
from sdgad_core.neighborhoods import MemoryGraph
from sdgad_core.tensors import Selection
from tests.core.traffic import CPU

STORED = Layout(("amount", "fee", "flat"), ("category", "town"), history=40)
SIZE = 3000


def awkward_events(seed):
    """Ties, gaps on each boundary, late events, payments to oneself, and odd values."""
    random = np.random.default_rng(seed)
    events = np.zeros(SIZE, STORED.event)
    events["id"] = np.arange(SIZE)
    accounts = random.integers(-(2**63), 2**63 - 1, 200)
    events["src"], events["dst"] = accounts[random.zipf(1.5, (2, SIZE)) % 200]
    seconds = [0, 0, 1e-6, 1, PAUSE - 2, PAUSE - 1, PAUSE, SESSION, 5000.5, 86_400]
    gaps = random.choice(np.multiply(seconds, SECOND).astype(int), SIZE)
    gaps[SIZE // 2] = 400 * DAY
    events["time"] = np.cumsum(gaps) - 300 * DAY - 3 * DAY * (random.random(SIZE) < 0.02)
    events["numeric"][:, :2] = random.lognormal(3, 2, (SIZE, 2)) * random.choice([1, -1], (SIZE, 2))
    for value, share in ((np.nan, 0.3), (3e38, 0.01), (0, 0.05)):
        events["numeric"][:, 1][random.random(SIZE) < share] = value
    events["numeric"][:, 2] = 7
    events["categorical"] = random.zipf(1.3, (SIZE, 2)) % 60
    return events


@pytest.mark.parametrize(
    "layout",
    [
        *(replace(STORED, history=length) for length in (1, 2, 3, 13, 32, 40)),
        Layout((), (), 8),
        Layout(("fee",), ("town",), 8),
    ],
    ids=str,
)
def test_they_agree(layout):
    batch = Selection(layout, STORED)(
        MemoryGraph(STORED).observe(awkward_events(layout.history)), CPU
    )
    preparation = Preparation(layout, detailed=False)
    preparation.fit(batch, torch.arange(SIZE) % 9 == 0)
    for rows in (slice(None), slice(1), slice(7, 40)):
        found, expected = preparation.for_scoring(batch[rows]), preparation(batch[rows])
        torch.testing.assert_close(found[:2], expected[:2], rtol=0, atol=1e-5)
        assert found.entries.shape == expected.entries.shape
