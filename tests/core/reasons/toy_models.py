"""An account's payments, and stand-ins for a model that each mind only one thing."""

from dataclasses import replace
from operator import attrgetter

import numpy as np

from sdgad_core.events.layout import DAY, DST, HOUR, OUTGOING, SECOND, SRC
from sdgad_core.reasons import Explainer, PopulationStats
from sdgad_core.state import MemoryGraph
from sdgad_io.datasets.reports import reports_on
from sdgad_io.reason_sentences import reasons_for
from sdgad_io.values.columns import layout_of, to_rows
from sdgad_schemas.settings.mapping import InputMapping

MAPPING = InputMapping(
    src="card",
    dst="shop",
    time="at",
    numeric={"total": "total"},
    categorical={"trade": "trade"},
    entities={"ip": "ip", "device": "device"},
)
STORED = layout_of(MAPPING, history=8)
FACTS = "kind", "field", "value", "usual", "count", "out_of", "unusual_for", "expected"
IP, DEVICE = 2, 3  # roles
NOON = 1_700_000_000 // 86_400 * 86_400 + 12 * 3600


def payment(days, **changes):
    """One that has a day on which it was `reported` is a fraud."""
    usual = {"id": None, "card": "ann", "shop": "deli", "total": 20, "trade": "food"}
    return usual | {"at": NOON + round(days * 86_400)} | changes


HABIT = [payment(day) for day in range(10)]  # lunch, every day at noon


def burst(day, size):
    return [payment(day + minute / 1440) for minute in range(size)]


def rows_of(records):
    columns = {field: [record.get(field) for record in records] for field in MAPPING.fields}
    return to_rows(columns, MAPPING, STORED, str)[0]


def population_stats(usual=20, trades=None, risky=(), missing=0.0, hours=(1,) * 24):
    """Who spends about 20, mostly on food, at any hour."""
    trades = trades or {"food": 0.5, "fuel": 0.3, "gold": 0.19}
    hashes = rows_of([payment(0, trade=trade) for trade in trades]).events["categorical"][:, 0]
    order, first = [*hashes.argsort(), -1], np.array([0])
    shares = np.array([*trades.values(), 1 - sum(trades.values())])
    risks = np.array([8.0 if trade in risky else 1.0 for trade in [*trades, None]])
    numbers = first, np.arcsinh([usual]), np.ones(1), np.array([missing])
    categories = first, np.sort(hashes)[None], shares[None, order], risks[None, order]
    return PopulationStats(*numbers, *categories, np.array(hours) / sum(hours))


def reports_of(records, events):
    days = np.array([record.get("reported", np.nan) for record in records])
    frauds = ~np.isnan(days)
    times = (NOON * SECOND + days[frauds] * DAY).astype(np.int64)
    return reports_on(STORED, events[frauds], np.ones(len(times), bool), times)


def reasons(records, suspicion, history=8, entities=(DEVICE,), reads_reports=True, **usual):
    """Of the last record."""
    rows, stored = rows_of(records), replace(STORED, history=history)
    batch = MemoryGraph(stored).observe(rows.events, reports=reports_of(records, rows.events))[-1:]
    explainer = Explainer(history, population_stats(**usual), entities, reads_reports)
    causes = explainer.explain(batch, lambda batch: 1 / (1 + np.exp(-suspicion(batch))))
    (found,) = reasons_for(causes, rows[np.array([-1])], MAPPING, stored)
    return found


def only_reason(records, suspicion, **changes):
    (reason,) = reasons(records, suspicion, **changes)
    assert 0 < reason.score_drop < 1
    return attrgetter(*FACTS)(reason), reason.text


def copies(records, **changes):
    """What the model is asked to score for the last record, the event as it is first."""
    asked = []
    reasons(records, lambda batch: asked.append(batch) or np.zeros(len(batch)), **changes)
    (batch,) = asked
    return batch


def histories(batch, side):
    windows = batch.contexts[:, side][["stop", "size"]].tolist()
    return [batch.entries[stop - size : stop] for stop, size in windows]


def large(batch):
    return np.nan_to_num(np.arcsinh(batch.events["numeric"][:, 0]), nan=9) - 4


def not_food(batch):
    return 1.0 * (batch.events["categorical"][:, 0] != rows_of(HABIT).events["categorical"][0])


def small(batch):
    return -large(batch)


def stranger(batch):
    pairs = zip(batch.events["dst"], histories(batch, SRC), strict=True)
    return np.array([float(dst not in past["peer"]) for dst, past in pairs])


def many_peers(side):
    return lambda batch: np.array([len(set(past["peer"])) / 4 for past in histories(batch, side)])


def only_sends(batch):
    return np.array([past["outgoing"].mean() for past in histories(batch, SRC)])


def hurried(batch):
    return batch.contexts["counts"][:, SRC, OUTGOING, 1].astype(float)


def idle(batch):
    latest = [past["time"][-1] for past in histories(batch, SRC)]
    return np.log((batch.events["time"] - latest) / DAY)


def nocturnal(batch):
    return 1.0 * (batch.events["time"] % DAY < 6 * HOUR)


def pricey_shop(batch):
    return batch.contexts["mean"][:, DST, 0] - 6.0
