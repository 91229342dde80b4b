"""Which events a candidate learns from, and what it waits for."""

import numpy as np
import pytest
from structlog.testing import capture_logs

from sdgad_core.events.layout import DAY
from sdgad_schemas.settings.retraining import TrainerSettings
from sdgad_train.trainer.window import NotReady, divide_window
from tests.train.trainer.snapshots import LABELS, SIZE, hourly


def parts_of(labels, maturing=True, **settings):
    settings = TrainerSettings(**{"min_positives": 1} | settings)
    return divide_window(
        hourly(labels), settings, (0.5, 0.25, 0.25), 20 * DAY if maturing else None
    )


def test_the_window_slides_and_its_split_counts_the_normal_events():
    labels = np.array([0] * 100 + [1] + [0] * 40 + [np.nan] * 59 + [1])
    assert parts_of(labels, window="100h") == (range(100, 121), range(121, 131), range(131, 201))


def test_too_little_data_says_what_is_lacking():
    with pytest.raises(NotReady, match=r"100 positive labels.*last 10d hold 4, among 241 events"):
        parts_of(LABELS, window="10d", min_positives=100)
    chargebacks = np.where(LABELS, 1, np.nan)
    with pytest.raises(NotReady, match=r"normal events: .* labelled normal or mature$"):
        parts_of(chargebacks)
    with pytest.raises(NotReady, match="unless --window is longer than --maturity"):
        parts_of(chargebacks, window="20d")
    assert parts_of(chargebacks, maturing=False).test == range(1463, SIZE)
    with pytest.raises(NotReady, match=r"older positive labels: of the 10 .* only 0 come before"):
        parts_of([0] * 100 + [1] * 10, min_positives=10)


def test_chargebacks_after_a_labelled_history_without_maturity_are_used_or_remarked_on():
    chargebacks = np.where(LABELS, 1, np.nan)
    with capture_logs() as logs:
        assert parts_of([*LABELS[:500], *chargebacks], False, window="365d").validation.start > 1000
        assert not logs
        parts_of([*LABELS, *chargebacks[:1000]], False, window="365d")
    assert "With --maturity" in logs[0]["event"]


@pytest.mark.parametrize(
    ("since", "cuts"),
    [(0, (1001, 1501)), (1600, (1801, 1901)), (1790, (1874, 1916)), (1960, (1001, 1501))],
)
def test_the_events_that_have_a_new_field_are_split_if_they_hold_enough_fraud(since, cuts):
    data = hourly(np.float32(np.arange(SIZE) % 25 == 0))._replace(since={("entities", "a"): since})
    parts = divide_window(
        data, TrainerSettings(min_positives=1, gate_min_positives=3), (0.5, 0.25, 0.25), DAY
    )
    assert (parts.training, parts.test) == (range(cuts[0]), range(cuts[1], SIZE))
