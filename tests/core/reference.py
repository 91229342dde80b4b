"""Neighborhoods the slow, obvious way: one event at a time, every sum from scratch."""

from collections import defaultdict, namedtuple
from math import asinh, exp, isnan, nan, sqrt

import numpy as np

from sdgad_core.layout import HORIZONS, USUAL_HORIZON

Entry = namedtuple("Entry", "time id peer outgoing numeric categorical")


class Reference:
    def __init__(self, layout):
        self.layout = layout
        self.retained = defaultdict(list)
        self.everything = defaultdict(list)

    def observe(self, event):
        """The two endpoints' contexts."""
        src, dst = int(event["src"]), int(event["dst"])
        features = event["numeric"].astype(np.float32).tolist(), event["categorical"].tolist()
        contexts = []
        for node, peer, outgoing in (src, dst, True), (dst, src, False):
            entry = Entry(int(event["time"]), int(event["id"]), peer, outgoing, *features)
            expiry, retained = self.layout.expiry, self.retained[node]
            if expiry and retained and entry.time - retained[-1].time > expiry:
                del self.retained[node], self.everything[node]
            contexts.append(self.context(node, entry))
            if outgoing or src != dst:
                self.add(node, entry)
        return contexts

    def add(self, node, entry):
        if entry.id in [held.id for held in self.retained[node]]:
            return
        self.everything[node].append(entry)
        entries = sorted([*self.retained[node], entry], key=lambda e: (e.time, e.id))
        newest, limit = entries[-1].time, self.layout.history
        older = [e for e in entries if e.time < newest]
        self.retained[node] = older[-limit:] + entries[len(older) :][-limit:]

    def context(self, node, entry):
        retained, now = self.retained[node], entry.time
        seen = [e for e in retained if e.time < now][-self.layout.history :]
        past = [e for e in self.everything[node] if e.time < now]
        context = {
            "entries": seen,
            "late": any(e.time > now for e in retained),
            "first_seen": min([e.time for e in past], default=now),
        }
        if past and not seen:  # so late that the summary cannot be wound back to its time
            return context
        context["counts"] = [
            [sum(exp((e.time - now) / h) for e in past if e.outgoing == side) for h in HORIZONS]
            for side in (False, True)
        ]
        alike = [e for e in past if e.outgoing == entry.outgoing]
        usual = [moments(alike, place, now) for place in range(len(self.layout.numeric))]
        context["mean"], context["spread"] = [m for m, _ in usual], [s for _, s in usual]
        return context


def moments(entries, place, now):
    pairs = [
        (exp((e.time - now) / USUAL_HORIZON), asinh(e.numeric[place]))
        for e in entries
        if not isnan(e.numeric[place])
    ]
    total = sum(weight for weight, _ in pairs)
    if not pairs:
        return nan, nan
    mean = sum(weight * value for weight, value in pairs) / total
    return mean, sqrt(sum(weight * (value - mean) ** 2 for weight, value in pairs) / total)
