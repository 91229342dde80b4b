"""When the trainer and the ring service count as stuck."""

from types import SimpleNamespace

import pytest

from sdgad_io.service import liveness as pulses
from sdgad_io.service.liveness import Liveness

HOUR = 3600


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    clock.time = clock.monotonic = lambda: clock.now
    monkeypatch.setattr(pulses, "time", clock)
    return clock


def test_only_a_long_silence_is_stuck(clock):
    pulse = Liveness("trainer", 10, print)
    step = pulse.progress("Training", None)
    for sign in (lambda: step(1), pulse.linger, lambda: pulse.wait_for("a schema")):
        for _ in range(20):
            clock.now += 600
            assert pulse.health().alive
            sign()
    assert pulse.advanced_at == 20 * 600
    pulse.state = "training"
    clock.now += HOUR
    assert pulse.health() == (False, False, {"trainer": "stuck training"})
    step(1)
    assert pulse.health() == (True, True, {"trainer": "training"})


@pytest.mark.parametrize(("pause", "rows"), [(HOUR, 0), (10, 10_000_000)])
def test_a_long_pause_and_a_large_archive_are_allowed_for(clock, pause, rows):
    pulse = Liveness("rings", pause, print)
    pulse.rows, clock.now = rows, HOUR
    assert pulse.health().alive
    clock.now = 2 * HOUR
    assert not pulse.health().alive
