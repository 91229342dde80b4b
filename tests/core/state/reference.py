"""Neighborhoods the slow, obvious way: one event at a time, every sum from scratch."""

from collections import defaultdict, namedtuple
from math import asinh, exp, isnan, nan, sqrt

import numpy as np

from sdgad_core.events.layout import HORIZONS, USUAL_HORIZON, Repeat

Entry = namedtuple("Entry", "time id peer outgoing numeric categorical")


class Reference:
    def __init__(self, layout):
        self.layout = layout
        self.retained = defaultdict(list)
        self.everything = defaultdict(list)
        self.copies = {}

    def observe(self, event):
        """The two endpoints' contexts."""
        src, dst = int(event["src"]), int(event["dst"])
        features = event["numeric"].astype(np.float32).tolist(), event["categorical"].tolist()
        repeat, first_time = self.recognise(event, repr(features))
        contexts = []
        for node, peer, outgoing in (src, dst, True), (dst, src, False):
            entry = Entry(int(event["time"]), int(event["id"]), peer, outgoing, *features)
            expiry, retained = self.layout.expiry, self.retained[node]
            if expiry and retained and entry.time - retained[-1].time > expiry:
                del self.retained[node], self.everything[node]
            first = first_time, entry.id, peer, outgoing or src == dst
            context = self.context(node, entry, first if repeat == Repeat.CHANGED else None)
            contexts.append(context | {"repeat": repeat})
            if repeat == Repeat.SAME:
                contexts[-1]["late"] = entry.time < first_time
            if not repeat and (outgoing or src != dst):
                self.add(node, entry)
        return contexts

    def recognise(self, event, features):
        key, time = event[["id", "src", "dst"]].item(), int(event["time"])
        first_time, former = self.copies.get(key, (None, None))
        if first_time is None or time - first_time > self.layout.id_lifetime:
            self.copies[key] = time, features
            return Repeat.NONE, None
        self.copies[key] = first_time, features
        return (Repeat.SAME if features == former else Repeat.CHANGED), first_time

    def add(self, node, entry):
        self.everything[node].append(entry)
        entries = sorted([*self.retained[node], entry], key=lambda e: (e.time, e.id))
        newest, limit = entries[-1].time, self.layout.history
        older = [e for e in entries if e.time < newest]
        self.retained[node] = older[-limit:] + entries[len(older) :][-limit:]

    def context(self, node, entry, without):
        retained, now = self.retained[node], entry.time
        kept = [e for e in retained if e.time < now and e[:4] != without]
        earlier = [e for e in self.everything[node] if e.time < now]
        past = [e for e in earlier if e[:4] != without]
        context = {
            "entries": kept[-self.layout.history :],
            "late": any(e.time > now for e in retained),
            "first_seen": min([e.time for e in earlier], default=now),
        }
        # So late that the summary cannot be wound back to its time.
        if earlier and not any(e.time < now for e in retained):
            if without:
                del context["first_seen"]
            return context
        if len(past) == len(kept):  # or else the next oldest time has left the history
            context["first_seen"] = min([e.time for e in past], default=now)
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
