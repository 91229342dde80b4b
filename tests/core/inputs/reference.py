"""Every input column in plain Python, for one endpoint of one event at a time."""

import math
from itertools import pairwise

import numpy as np

from sdgad_core.events.layout import DAY, HOUR, SECOND

NEVER = 280 * 86_400
HORIZONS = ("5min", "hour", "day", "week", "month", "ever")


def seconds(microseconds):
    """In float32, as the model has them: that decides which side of a boundary a gap is on."""
    return float(np.float32(max(microseconds, 0)) / np.float32(SECOND))


def mean(values):
    return sum(values) / max(len(values), 1)


def bounded(value):
    return 0 if math.isnan(value) else min(max(value, -5), 5)


class Endpoint:
    def __init__(self, batch, row, role, preparation):
        self.layout, self.stored = preparation.layout, preparation.stored
        self.fitted, self.event = preparation.fitted, batch.events[row]
        self.context = batch.contexts[row, role]
        histories = [
            batch.entries[each["stop"] - min(each["size"], self.layout.history) : each["stop"]]
            for each in batch.contexts[row]
        ]
        self.past, self.others_peers = histories[role], histories[1 - role]["peer"].tolist()
        self.other = self.event[("dst", "src")[role]]
        self.peers, self.sent = self.past["peer"].tolist(), self.past["outgoing"].tolist()
        self.now, self.times = int(self.event["time"]), self.past["time"].tolist()
        self.ages = [min(seconds(self.now - time), NEVER) for time in self.times]

    def columns(self):
        """Those of the summary, and a list for each of the entries' columns, oldest first."""
        summary, entries = self.activity() | self.counterparty() | self.clock(), self.entries()
        for kind in "numeric", "categorical":
            for place, feature in enumerate(getattr(self.layout, kind)):
                found = getattr(self, kind)(place, getattr(self.stored, kind).index(feature))
                for columns, more in zip((summary, entries), found, strict=True):
                    columns |= {f"{name}:{feature}": value for name, value in more.items()}
        return summary, entries

    def since(self, marks):
        ages = [age for age, marked in zip(self.ages, marks, strict=True) if marked]
        return math.log1p(min(ages, default=NEVER))

    def activity(self):
        lengths = [seconds(later - earlier) for earlier, later in pairwise(self.times)]
        gaps = list(map(math.log1p, lengths))
        usual, ages = mean(gaps), [NEVER] * 32 + self.ages
        return {
            **{
                f"{direction}_{horizon}": math.log(count + 0.1)
                for direction, counts in zip(
                    ("received", "sent"), self.context["counts"].tolist(), strict=True
                )
                for horizon, count in zip(HORIZONS, counts, strict=True)
            },
            "known": bool(self.times),
            "life": math.log1p(seconds(self.now - self.context["first_seen"])),
            **{f"age_{back}": math.log1p(ages[-back]) for back in (1, 2, 3, 4, 8, 16, 32)},
            "since_sent": self.since(self.sent),
            "since_received": self.since([not sent for sent in self.sent]),
            "last_was_sent": sum(self.sent[-1:]),
            "share_sent": mean(self.sent),
            "gap_before_last": sum(gaps[-2:-1]),
            "last_gap": sum(gaps[-1:]),
            "usual_gap": usual,
            "gap_deviation": mean([abs(gap - usual) for gap in gaps]),
            "longest_gap": max(gaps, default=0),
            "simultaneous": mean([length == 0 for length in lengths]),
            "pauses": mean([length >= 1799 for length in lengths]),
        }

    def counterparty(self):
        met = [peer == self.other for peer in self.peers]
        to = [is_met and sent for is_met, sent in zip(met, self.sent, strict=True)]
        back = [is_met and not sent for is_met, sent in zip(met, self.sent, strict=True)]
        circle, others = self.peers[-12:], set(self.others_peers[-12:])
        return {
            "met": any(met),
            "sent_to_other": math.log1p(sum(to)),
            "received_from_other": math.log1p(sum(back)),
            "since_sent_to_other": self.since(to),
            "since_received_from_other": self.since(back),
            "since_first_meeting": math.log1p(self.ages[met.index(True)]) if any(met) else 0,
            "share_met": mean(met),
            "met_last": sum(met[-1:]),
            "met_lately": 1 / (met[::-1].index(True) + 1) if any(met) else 0,
            "shared_peers": math.log1p(sum(peer in others for peer in circle)),
            "to_itself": self.event["src"] == self.event["dst"],
            "distinct_peers": len(set(circle)) / max(len(circle), 1),
            "repeated_peers": mean([one == next_one for one, next_one in pairwise(self.peers)]),
        }

    def clock(self):
        angle = self.now % DAY / DAY * 2 * math.pi
        days = np.float32([age for age in self.ages if age > 3 * 3600]) * np.float32(SECOND / DAY)
        return {
            "time_of_day_sine": math.sin(angle),
            "time_of_day_cosine": math.cos(angle),
            "traffic": self.fitted.traffic[self.now // HOUR % 168],
            "usual_hour": sum(math.cos(2 * math.pi * x) for x in days.tolist()) / (len(days) + 1),
        }

    def entries(self):
        gaps = [seconds(later - earlier) for earlier, later in pairwise([*self.times, self.now])]
        return {
            "present": [1] * len(self.times),
            "outgoing": self.sent,
            "age": [math.log1p(age) / 6.5 - 1 for age in self.ages],
            "gap": [math.log1p(gap) / 6.5 - 1 for gap in gaps],
            "met": [peer == self.other for peer in self.peers],
            "in_own_history": [math.log(self.peers.count(peer)) for peer in self.peers],
            "in_other_history": [math.log1p(self.others_peers.count(peer)) for peer in self.peers],
        }

    def numeric(self, place, stored):
        center, scale = self.fitted.center[place], self.fitted.scale[place]
        coarse = math.hypot(scale, center / 16)
        value, usual = math.asinh(self.event["numeric"][stored]), self.context["mean"][stored]
        leeway = math.hypot(self.context["spread"][stored], coarse / 4)

        def standardised(number):
            return bounded((math.asinh(min(max(number, -1e19), 1e19)) - center) / coarse)

        numbers = self.past["numeric"][:, stored].tolist()
        past = list(map(standardised, numbers))
        highest = max((x for x in numbers if not math.isnan(x)), default=-math.inf)
        summary = {
            "value": bounded((value - center) / scale),
            "against_usual": bounded((value - usual) / leeway / 2),
            "missing": math.isnan(value),
            "usual": bounded((usual - center) / coarse),
            "leeway": bounded(math.log(leeway / coarse)),
            "no_usual": math.isnan(usual),
            "last_value": sum(past[-1:]),
            "recent_values": mean(past[-4:]),
            "highest_value": standardised(highest) if past else 0,
        }
        return summary, {"value": past}

    def categorical(self, place, stored):
        hashes, ranks, rarity, risk = (table[place] for table in self.fitted[3:])
        known = dict(zip(hashes[ranks < 512].tolist(), ranks[ranks < 512].tolist(), strict=True))
        value, past = self.event["categorical"][stored], self.past["categorical"][:, stored]
        rank, same = known.get(value, 512), (past == value).tolist()
        summary = {
            "rarity": rarity[rank],
            "risk": risk[rank],
            **{f"is_rank_{named}": rank == named for named in range(16)},
            "share_same": mean(same),
            "last_was_same": sum(same[-1:]),
            "since_same": self.since(same),
        }
        risks = risk[[known.get(each, 512) for each in past.tolist()]] / 3
        return summary, {"same": same, "risk": risks.tolist()}
