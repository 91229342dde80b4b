"""An injected event differs from its original only as its type says."""

from collections import Counter

import numpy as np
import pytest

from sdgad_core.events.layout import DAY, SECOND, Layout
from sdgad_schemas.errors import UserError
from sdgad_train.evaluation.split import divide
from sdgad_train.synthetic.injection import inject

SPLIT = (0.4, 0.2, 0.4)
COUNT = 30_000


def traffic(count=COUNT, tick=SECOND, ticks=10**7, accounts=50):
    random = np.random.default_rng(0)
    events = np.zeros(count, Layout((), (), 1).event)
    events["src"], events["dst"] = random.integers(accounts, size=(2, count))
    events["time"] = tick * random.integers(ticks, size=count)
    return events


def test_each_type_changes_its_own_fields():
    events = traffic()
    originals, donors, times, types = inject(events, SPLIT)
    destinations = events["dst"][donors]
    assert np.array_equal(times != events["time"][originals], types != "S")
    assert np.array_equal(destinations != events["dst"][originals], types != "T")
    assert np.all((destinations != events["src"][originals])[types != "T"])


@pytest.mark.parametrize(("tick", "ticks"), [(SECOND, 10**7), (DAY, 40)])
def test_parts_get_the_papers_shares_however_ties_are_ordered(tick, ticks):
    events = traffic(tick=tick, ticks=ticks)
    injection = inject(events, SPLIT)
    times = np.concatenate([events["time"], injection.times])
    types = np.concatenate([np.full(COUNT, ""), injection.types])
    for ties in (types == "", types != ""):
        ordered = types[np.lexsort((ties, times))]
        assert [Counter(ordered[part].tolist()) for part in divide(len(times), SPLIT)] == [
            {"": 12_000, "T": 120},
            {"": 6_000, "T": 60},
            {"": 12_000, "T": 40, "S": 40, "T-S": 40},
        ]


def test_draws_are_uniform_over_time_and_destinations_not_over_events():
    events = traffic()
    events["time"] = (events["time"] / events["time"].max()) ** 4 * 10**7 // 1 * SECOND
    events["dst"][100:] = 0
    _, donors, times, types = inject(events, (0, 0, 1), rate=0.3)
    quartiles = np.quantile(times[types != "S"] / events["time"].max(), [0.25, 0.5, 0.75])
    assert quartiles == pytest.approx([0.25, 0.5, 0.75], abs=0.02)
    drawn = np.unique(events["dst"][donors[types != "T"]], return_counts=True)[1]
    assert np.median(drawn) > 0.7 * drawn.max()


@pytest.mark.parametrize(("tick", "ticks"), [(60 * SECOND, 10**5), (SECOND, 10**4), (DAY, 40)])
def test_a_copy_is_no_more_precise_than_its_original(tick, ticks):
    events = traffic(tick=tick, ticks=ticks)
    if tick < DAY:
        events["time"][::100] += 1
    originals, _, times, _ = inject(events, SPLIT)
    assert np.array_equal(times % tick, events["time"][originals] % tick)


def test_the_seed_decides():
    first, again, other = (inject(traffic(), SPLIT, seed=seed) for seed in (1, 1, 2))
    assert all(map(np.array_equal, first, again))
    assert not np.array_equal(first.originals, other.originals)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (traffic(count=500), "test part has 200 events, too few for --rate 0.01"),
        (traffic(count=1), "too few for --rate"),
        (traffic(ticks=1), "fewer than two times"),
        (traffic(accounts=2), r"too few destinations \(2\)"),
    ],
)
def test_what_cannot_be_injected_is_named(events, cause):
    with pytest.raises(UserError, match=cause):
        inject(events, SPLIT)
