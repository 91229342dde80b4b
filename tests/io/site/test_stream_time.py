import numpy as np
import pytest

from sdgad_core.events.layout import DAY, SECOND
from sdgad_io.site.stream_time import StreamTime
from sdgad_schemas.settings.mapping import InputMapping

TODAY = 20_000 * DAY


def behind(times, size=None):
    clock, times = StreamTime(), np.array(times, np.int64)
    parts = np.split(times, range(size, len(times), size)) if size else [times]
    return np.flatnonzero(np.concatenate([clock.advance(part) for part in parts])).tolist()


@pytest.mark.parametrize("size", [None, 1, 7])
def test_only_what_is_over_400_days_behind_the_median_is_refused(size):
    times = [*[TODAY] * 9, TODAY - 400 * DAY, TODAY - 400 * DAY - 1, TODAY]
    assert behind(times, size) == [10]


@pytest.mark.parametrize("size", [None, 100])
def test_refused_events_never_become_the_stream(size):
    assert behind([*[TODAY] * 9, *[TODAY // 1000] * 1000, TODAY], size) == [*range(9, 1009)]


@pytest.mark.parametrize("place", [0, 3, 300])
def test_a_stray_clock_does_not_move_it(place):
    times = [n * SECOND for n in range(600)]
    times[place] = TODAY
    assert behind(times) == []


def test_years_of_history_in_order_are_all_taken():
    assert behind(np.arange(3000) * 5 * DAY) == []


def test_it_goes_on_from_a_stored_time():
    assert StreamTime(TODAY).advance(np.array([0, TODAY])).tolist() == [True, False]


def test_the_fault_names_the_likely_cause():
    times = np.array([TODAY // 1000, TODAY - 5 * 365 * DAY])
    unit, clock = StreamTime(TODAY).faults(times, InputMapping(time="at", time_unit="ms"))
    assert str(unit).startswith("past_time: at is over 400 days behind the stream")
    assert unit.problem.endswith("a producer that counts in s, where --time-unit is ms")
    assert "a wrong clock" in clock.problem
