"""The baseline must be fair: its windows are right, and no label reaches them early."""

import numpy as np

from benchmarks.detection.practitioner import _columns, _Windows
from sdgad_core.events.layout import DAY, HOUR, NO_NODE

RANDOM = np.random.default_rng(0)
TIMES = np.sort(RANDOM.integers(200, size=300)) * HOUR
NODES = RANDOM.choice([NO_NODE, *range(6)], (300, 3))
FRAUD = RANDOM.random(300) < 0.3


def test_a_window_is_a_recount_of_strictly_earlier_events():
    keys, asked, _ = NODES.T
    ages = TIMES[:, None] - TIMES
    within = (asked[:, None] == keys) & (ages > HOUR) & (ages <= HOUR + DAY)
    expected = np.where(asked == NO_NODE, np.nan, (within & FRAUD).sum(1))
    np.testing.assert_array_equal(_Windows(keys, asked, TIMES).sum(FRAUD, DAY, HOUR), expected)


def test_a_label_changes_columns_only_once_its_delay_has_passed():
    flipped = FRAUD ^ (TIMES >= 100 * HOUR)
    one, other = (np.array([*_columns(NODES, TIMES, None, y, DAY)]) for y in (FRAUD, flipped))
    early = TIMES <= 100 * HOUR + DAY
    np.testing.assert_array_equal(one[:, early], other[:, early])
    assert not np.array_equal(one[:, ~early], other[:, ~early], equal_nan=True)
