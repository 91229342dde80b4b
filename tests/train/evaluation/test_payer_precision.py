"""Precision among each day's riskiest payers."""

from itertools import product

import numpy as np
import pytest

from sdgad_core.events.layout import DAY
from sdgad_train.evaluation.payer_precision import PayerDays


def measured(events, k):
    """Each event is a time, a payer, a score and a label."""
    times, payers, scores, labels = map(np.array, zip(*events, strict=True))
    days = PayerDays(times, payers, labels.astype(np.float32), k)
    return days.precision(scores), days.best_precision()


def recount(events, k):
    blocked, precisions = set(), []
    for day in sorted({time // DAY for time, _, _, label in events if label in (0, 1)}):
        today = [event for event in events if event[0] // DAY == day and event[1] not in blocked]
        ranked = dict.fromkeys(e[1] for e in sorted(today, key=lambda e: (-e[2], e[1])))
        found = set(list(ranked)[:k]) & {payer for _, payer, _, label in today if label == 1}
        blocked |= found
        precisions.append(len(found) / k)
    return np.mean(precisions)


def test_a_case_small_enough_to_draw():
    """Two payers are checked a day, and * is fraud.

    payer   day 0      day 1     day 2
    1       .9  .1*    .9*                 found by its honest event, and then blocked
    2       .8  .7     .8                  takes one place a day, and is never blocked
    3       .6*        .5*                 missed, and then found in payer 1's place
    4                  .4*       .1        missed, and honest when it is checked
    """
    events = [
        *[(0, 1, 0.9, 0), (1, 1, 0.1, 1), (2, 2, 0.8, 0), (3, 2, 0.7, 0), (DAY - 1, 3, 0.6, 1)],
        *[(DAY, 1, 0.9, 1), (DAY, 2, 0.8, 0), (DAY, 3, 0.5, 1), (DAY, 4, 0.4, 1)],
        (2 * DAY, 4, 0.1, 0),
    ]
    assert measured(events, 2) == pytest.approx((2 / 6, 3 / 6))


def test_an_unlabelled_payer_takes_a_place_and_an_unlabelled_day_does_not_count():
    events = [(0, 1, 0.9, np.nan), (0, 2, 0.8, 1), (0, 3, 0.7, 1), (DAY, 1, 0.9, np.nan)]
    assert measured(events, 2) == (0.5, 1)
    assert np.isnan(measured(events[:1], 2)).all()


@pytest.mark.parametrize("seed", range(5))
def test_it_equals_a_plain_recount_with_ties_and_unknown_labels(seed):
    random = np.random.default_rng(seed)
    times = random.integers(-3 * DAY, 6 * DAY, 3000)
    payers = random.choice(random.integers(-(2**63), 2**63, 400), 3000)
    labels = random.choice([0, 1, np.nan], 3000, p=[0.7, 0.1, 0.2])
    scores = random.integers(0, 8, 3000) + (labels == 1)
    events = list(zip(*(x.tolist() for x in (times, payers, scores, labels)), strict=True))
    for k in 1, 10, 100, 1000:
        found, best = measured(events, k)
        assert found == pytest.approx(recount(events, k))
        assert found <= best


@pytest.mark.parametrize(("k", "payers"), [(1, 4), (2, 7)])
def test_the_best_is_that_of_the_best_choice_of_a_day_for_each_payer(k, payers):
    random = np.random.default_rng(0)
    for _ in range(40):
        days = [random.permutation(4)[: random.integers(1, 3)].tolist() for _ in range(payers)]
        frauds = [(payer, day) for payer, own in enumerate(days) for day in own]
        best = max(
            recount([(day * DAY, payer, day == chosen[payer], 1) for payer, day in frauds], k)
            for chosen in product(*days)
        )
        events = [(day * DAY, payer, 0.5, 1) for payer, day in frauds]
        assert measured(events, k)[1] == pytest.approx(best)
