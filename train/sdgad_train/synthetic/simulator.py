"""Plans the episodes, and merges all payments into one table."""

from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sdgad_schemas.errors import UserError
from sdgad_train.synthetic.payments import FRAUD, Floats, Integers, Kind, Payments
from sdgad_train.synthetic.population import CATEGORIES, Population
from sdgad_train.synthetic.scenarios import Episodes, Scenarios

MIN_EVENTS = 100
MIN_ACCOUNTS = 10
MAX_SIZE = 100_000_000  # of either: the whole table is made in memory
EVENTS_PER_ACCOUNT = 50

_START = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())  # a Monday

Plot = dict[Kind, tuple[Callable[[Scenarios, Episodes], Payments], float]]

# Each kind's story, and the mean number of payments in one of its episodes.
_FRAUD: Plot = {
    Kind.CARD_TESTING: (Scenarios.card_testing, 9),
    Kind.TAKEOVER: (Scenarios.takeover, 6),
    Kind.FAN_IN: (Scenarios.fan_in, 8),
}
_LOOK_ALIKES: Plot = {
    Kind.BURST: (Scenarios.burst, 5),
    Kind.SPLURGE: (Scenarios.splurge, 2),
    Kind.COLLECTION: (Scenarios.collection, 5),
}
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
    rng = np.random.default_rng(seed)
    population = Population(accounts, rng)
    stories = Scenarios(population, rng)

    fraud, look_alikes = round(events * _FRAUD_SHARE), round(events * _LOOK_ALIKE_SHARE)
    if rings * _EVENTS_PER_RING > events:
        raise UserError(f"Each ring needs {_EVENTS_PER_RING:,} events to hide among.")
    told = {Kind.RING: stories.rings(rings)} if rings else {}
    planted = sum(len(payments.time) for payments in told.values())
    told[Kind.EVERYDAY] = stories.everyday(events - fraud - look_alikes - planted)
    traffic = np.sort(told[Kind.EVERYDAY].time)
    for plot, count in ((_FRAUD, fraud), (_LOOK_ALIKES, look_alikes)):
        for kind, episodes in _plan(plot, count, traffic, rng).items():
            told[kind] = plot[kind][0](stories, episodes)
    return _tabulate(told, population, rng)


def _plan(
    plot: Plot, payments: int, traffic: Floats, rng: np.random.Generator
) -> dict[Kind, Episodes]:
    """Episodes that take turns by kind, and hold exactly `payments` payments.

    Each starts in its own equal share of everyday traffic, so they cover the whole span and
    keep everybody's hours.
    """
    lengths = np.array([length for _, length in plot.values()])
    fewest = min(_FEWEST_EPISODES, payments // _SHORTEST_EPISODE)
    count = max(round(payments / lengths.mean()), fewest, 1)
    turn = np.arange(count) % len(plot)
    weights = lengths[turn] - 1
    sizes = 1 + rng.multinomial(payments - count, weights / weights.sum())
    share = (np.arange(count) + rng.uniform(0.2, 0.8, count)) / count
    starts = traffic[(share * len(traffic)).astype(int)]
    return {kind: Episodes(starts[turn == k], sizes[turn == k]) for k, kind in enumerate(plot)}


def _tabulate(
    told: dict[Kind, Payments], population: Population, rng: np.random.Generator
) -> pa.Table:
    src, dst, time, amount = (np.concatenate(field) for field in zip(*told.values(), strict=True))
    order = np.argsort(time)
    sizes = [len(payments.time) for payments in told.values()]
    kind = np.repeat(np.arange(len(told), dtype=np.int8), sizes)[order]
    # Names are shuffled, so that none tells a merchant from a person, or who is whose friend.
    names = _numbered("a", rng.permutation(len(population.category)))
    return pa.table(
        {
            "id": _numbered("t", np.arange(len(order))),
            "src": names.take(src[order]),
            "dst": names.take(dst[order]),
            "time": _START + time[order].astype(np.int64),
            "amount": np.maximum(amount[order].round(2), 0.01),
            "category": pa.array(CATEGORIES).take(population.category[dst[order]]),
            "label": np.array([story in (*FRAUD, Kind.RING) for story in told], np.int8)[kind],
            "kind": pa.DictionaryArray.from_arrays(kind, [story.value for story in told]),
        }
    )


def _numbered(prefix: str, numbers: Integers) -> pa.Array:
    digits = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), len(str(len(numbers) - 1)), "0")
    return pc.binary_join_element_wise(prefix, digits, "")
