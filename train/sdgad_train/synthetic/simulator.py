"""Plans the episodes, and merges all payments into one table."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sdgad_core.arrays import Floats, Ints
from sdgad_schemas.errors import UserError
from sdgad_train.synthetic import scenarios
from sdgad_train.synthetic.population import CATEGORIES, Population
from sdgad_train.synthetic.scenarios import FRAUD, LOOK_ALIKES, Kind, Payments, Scenario

MIN_EVENTS = 100
MIN_ACCOUNTS = 10
MAX_SIZE = 100_000_000  # of either: the whole table is made in memory
EVENTS_PER_ACCOUNT = 50

_START = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())  # a Monday
_EVENTS_PER_RING = 1000
_FRAUD_SHARE = 0.01
_LOOK_ALIKE_SHARE = 0.04
# A small file has shorter episodes rather than fewer, so that each part of a split has fraud.
_FEWEST_EPISODES = 24
_SHORTEST_EPISODE = 3


def simulate(events: int, accounts: int | None = None, seed: int = 0, rings: int = 0) -> pa.Table:
    """`id,src,dst,time,amount,category,label`, in time order, with times in epoch seconds."""
    return simulate_with_kinds(events, accounts, seed, rings).drop_columns("kind")


def simulate_with_kinds(
    events: int, accounts: int | None = None, seed: int = 0, rings: int = 0
) -> pa.Table:
    """The same payments, with a column `kind` that gives each one's `Kind`."""
    if accounts is None:
        accounts = max(MIN_ACCOUNTS, events // EVENTS_PER_ACCOUNT)
    if not (MIN_EVENTS <= events <= MAX_SIZE and MIN_ACCOUNTS <= accounts <= MAX_SIZE):
        raise UserError(
            f"A simulation needs at least {MIN_EVENTS} events and {MIN_ACCOUNTS} accounts, and "
            f"at most {MAX_SIZE:,} of either; found {events:,} and {accounts:,}."
        )
    if rings * _EVENTS_PER_RING > events:
        raise UserError(f"Each ring needs {_EVENTS_PER_RING:,} events to hide among.")
    population = Population(accounts, np.random.default_rng(seed))
    fraud, look_alikes = round(events * _FRAUD_SHARE), round(events * _LOOK_ALIKE_SHARE)
    by_kind = {Kind.RING: scenarios.ring_payments(population, rings)} if rings else {}
    planted = sum(len(payments.time) for payments in by_kind.values())
    by_kind[Kind.EVERYDAY] = scenarios.everyday(population, events - fraud - look_alikes - planted)
    traffic = np.sort(by_kind[Kind.EVERYDAY].time)
    by_kind.update(_episodes(FRAUD, fraud, traffic, population))
    by_kind.update(_episodes(LOOK_ALIKES, look_alikes, traffic, population))
    return _tabulate(by_kind, population)


def _episodes(
    kinds: dict[Kind, Scenario], payments: int, traffic: Floats, population: Population
) -> Iterator[tuple[Kind, Payments]]:
    """Episodes that take turns by kind, and hold exactly `payments` payments.

    Each starts in its own equal share of everyday traffic, so they cover the whole span and
    keep everybody's hours.
    """
    rng, lengths = population.rng, np.array([scenario.size for scenario in kinds.values()])
    fewest = min(_FEWEST_EPISODES, payments // _SHORTEST_EPISODE)
    count = max(round(payments / lengths.mean()), fewest, 1)
    turn = np.arange(count) % len(kinds)
    weights = lengths[turn] - 1
    sizes = 1 + rng.multinomial(payments - count, weights / weights.sum())
    share = (np.arange(count) + rng.uniform(0.2, 0.8, count)) / count
    starts = traffic[(share * len(traffic)).astype(int)]
    for k, (kind, scenario) in enumerate(kinds.items()):
        yield kind, scenario.payments(population, starts[turn == k], sizes[turn == k])


def _tabulate(by_kind: dict[Kind, Payments], population: Population) -> pa.Table:
    src, dst, time, amount = map(np.concatenate, zip(*by_kind.values(), strict=True))
    order = np.argsort(time)
    sizes = [len(payments.time) for payments in by_kind.values()]
    codes = np.repeat(np.arange(len(by_kind), dtype=np.int8), sizes)[order]
    # Names are shuffled, so that none tells a merchant from a person, or who is whose friend.
    names = _numbered("a", population.rng.permutation(len(population.category)))
    return pa.table(
        {
            "id": _numbered("t", np.arange(len(order))),
            "src": names.take(src[order]),
            "dst": names.take(dst[order]),
            "time": _START + time[order].astype(np.int64),
            "amount": np.maximum(amount[order].round(2), 0.01),
            "category": pa.array(CATEGORIES).take(population.category[dst[order]]),
            "label": np.array([kind in (*FRAUD, Kind.RING) for kind in by_kind], np.int8)[codes],
            "kind": pa.DictionaryArray.from_arrays(codes, [kind.value for kind in by_kind]),
        }
    )


def _numbered(prefix: str, numbers: Ints) -> pa.Array:
    digits = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), len(str(len(numbers) - 1)), "0")
    return pc.binary_join_element_wise(prefix, digits, "")
