"""Payments in which only reports can find the fraud."""

import numpy as np
import pandas as pd

HOUR, START = 3600, 1_700_000_000
DELAY, NOW = 6 * HOUR, START + 200 * HOUR
SETTINGS = {"numeric": "amount", "categorical": "kind", "entities": "device", "steps": 150}
FLAGS = "--label-delay 6h " + " ".join(f"--{key} {value}" for key, value in SETTINGS.items())


def simulated(size=3000):
    """Fraud shows only in the terminal, which stays compromised for days. Many events tie."""
    random = np.random.default_rng(0)
    hours, terminals = np.sort(random.integers(0, 400, size)), random.integers(0, 30, size)
    terminals[hours.searchsorted([194, 200, 201])] = 3  # a fraud, known at NOW; a tie; one after
    columns = {
        "id": [f"p{number}" for number in range(size)],
        "src": [f"c{number}" for number in random.integers(0, 100, size)],
        "dst": [f"t{number}" if number else None for number in terminals],
        "time": START + hours * HOUR,
        "amount": random.integers(1, 99, size),
        "kind": random.choice(["shop", "web"], size),
        "device": np.where(random.random(size) < 0.2, np.nan, random.integers(0, 150, size)),
        "label": ((terminals > 0) & ((hours + 41 * terminals) % 300 < 60)).astype(float),
    }
    return pd.DataFrame(columns)
