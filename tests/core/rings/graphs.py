"""Payments in which the tests hide things."""

from itertools import combinations, product

import numpy as np

DAY = 86_400
START = 1_700_006_400  # a midnight


def background(accounts=600, payments=2400, days=20, seed=0):
    """Strangers pay each other at random. Each row is a payer, a payee and a time."""
    random = np.random.default_rng(seed)
    ends, times = (
        random.integers(accounts, size=(payments, 2)),
        random.integers(days * DAY, size=payments),
    )
    return [(f"a{u}", f"a{v}", START + t) for (u, v), t in zip(ends, times.tolist(), strict=True)]


def names(prefix, numbers):
    return [f"{prefix}{number}" for number in numbers]


def clique(members, day=5):
    return [(u, v, START + day * DAY + n) for n, (u, v) in enumerate(combinations(members, 2))]


def all_pay(payers, payees, day=5):
    return [(u, v, START + day * DAY + n) for n, (u, v) in enumerate(product(payers, payees))]


def records(rows):
    ordered = sorted(rows, key=lambda row: row[2])
    return [{"src": u, "dst": v, "time": time, "amount": 2.5} for u, v, time in ordered]
