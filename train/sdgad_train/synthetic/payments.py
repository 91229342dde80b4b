"""Simulated payments, and the stories behind them."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class Kind(StrEnum):
    EVERYDAY = "everyday"
    BURST = "burst"
    SPLURGE = "splurge"
    COLLECTION = "collection"
    CARD_TESTING = "card_testing"
    TAKEOVER = "account_takeover"
    FAN_IN = "mule_fan_in"
    RING = "ring"


FRAUD = (Kind.CARD_TESTING, Kind.TAKEOVER, Kind.FAN_IN)


class Payments(NamedTuple):
    src: Integers  # [N] of accounts
    dst: Integers  # [N] of accounts
    time: Floats  # [N] seconds from the start of the simulation
    amount: Floats  # [N]
