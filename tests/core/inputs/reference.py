"""Every input column in plain Python, for one endpoint of one event at a time."""

import math
from itertools import pairwise, takewhile

import numpy as np

from sdgad_core.events.layout import DAY, HOUR, NO_NODE, SECOND, SRC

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
        self.context, self.role = batch.contexts[row, role], role
        self.entities = {
            name: Endpoint(batch, row, self.stored.roles.index(name), preparation)
            for name in (self.layout.entities if role < 2 else ())
        }
        histories = [
            batch.entries[each["stop"] - min(each["size"], self.layout.history) : each["stop"]]
            for each in batch.contexts[row]
        ]
        self.past, self.others_peers = histories[role], histories[role == SRC]["peer"].tolist()
        self.other = self.event["dst" if role == SRC else "src"]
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
        summary |= self.reports() | self.reported_peers()
        for place, feature in enumerate(self.layout.numeric):
            found = self.reported_numbers(place, self.stored.numeric.index(feature))
            summary |= {f"{name}:{feature}": value for name, value in found.items()}
        for entity, node in self.entities.items():
            found, own = node.entity() | node.reports(), self.role == SRC
            summary |= {f"{name}:{entity}": value * own for name, value in found.items()}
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
        circle = [peer for peer in self.peers[-12:] if peer != NO_NODE]
        others = set(self.others_peers[-12:])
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
            "to_nobody": self.other == NO_NODE,
            "distinct_peers": len(set(circle)) / max(len(self.peers[-12:]), 1),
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
            "in_tail": sum(np.arcsinh(self.event["numeric"][stored]) > self.fitted.tails[place]),
            "usual": bounded((usual - center) / coarse),
            "leeway": bounded(math.log(leeway / coarse)),
            "no_usual": math.isnan(usual),
            "last_value": sum(past[-1:]),
            "recent_values": mean(past[-4:]),
            "highest_value": standardised(highest) if past else 0,
        }
        return summary, {"value": past}

    def categorical(self, place, stored):
        hashes, ranks, rarity, risk = (table[place] for table in self.fitted[3:7])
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

    def entity(self):
        served = [peer == self.other for peer in self.peers]
        latest = {
            p: time for p, time in zip(self.peers, self.times, strict=True) if p != self.other
        }
        uses = zip(HORIZONS, self.context["counts"][0].tolist(), strict=True)
        return {
            **{f"uses_{horizon}": math.log(count + 0.1) for horizon, count in uses},
            "absent": self.event["entities"][self.role - 2] == NO_NODE,
            "used_before": bool(self.times),
            "first_used": math.log1p(seconds(self.now - self.context["first_seen"])),
            "last_used": self.since([True] * len(served)),
            **{
                name: math.log1p(sum(self.now - time <= span for time in latest.values()))
                for name, span in (("other_payers_hour", HOUR), ("other_payers_day", DAY))
            },
            "other_payers": math.log1p(len(latest)),
            "served_payer": any(served),
            "since_served_payer": self.since(served),
            "share_served_payer": mean(served),
        }

    def marked(self):
        """The newest entries, newest first, each with whether it was reported."""
        marks = int(self.context["reports"]["marks"])
        return [(entry, bool(marks >> back & 1)) for back, entry in enumerate(self.past[::-1][:32])]

    def judged(self):
        """Those of them in the event's direction that were reported, or are cleared."""
        ripe = self.now - self.fitted.label_delay[0]
        return [
            (entry, reported)
            for entry, reported in self.marked()
            if entry["outgoing"] == (self.role == SRC) and (reported or entry["time"] < ripe)
        ]

    def reports(self):
        known, found = self.context["reports"], {}
        for side, direction in enumerate(("received", "sent")):
            counts = known["counts"][side].tolist(), self.context["counts"][side, 2:].tolist()
            for horizon, count, events in zip(HORIZONS[2:], *counts, strict=True):
                rate = min(count / (events + 1), 1)
                found[f"reports_{direction}_{horizon}"] = math.log1p(10 * count)
                found[f"report_rate_{direction}_{horizon}"] = math.log1p(10 * rate)
            age = seconds(self.now - known["latest"][side]) if counts[0][-1] else NEVER
            found[f"since_reported_{direction}"] = math.log1p(min(age, NEVER))
        marks = [reported for _, reported in self.judged()]
        cleared = marks.index(True) if any(marks) else 32
        run = list(takewhile(lambda pair: pair[1], self.judged()[cleared:]))
        days = [(self.now - self.fitted.label_delay[0] - entry["time"]) / DAY for entry, _ in run]
        return found | {
            **{f"reported_of_last_{back}": mean(marks[:back]) for back in (1, 3, 8, 32)},
            "cleared_since_reported": math.log1p(cleared),
            "reported_run": math.log1p(len(run)),
            "reported_lately": 1 / (1 + max(days[0], 0)) if run else 0,
            **{
                f"reported_run_to_week_{high}": np.interp(sum(days[-1:]) / 7, [low, high], [0, 1])
                for low, high in pairwise([0, 1, 2, 4, 8])
            },
        }

    def reported_peers(self):
        peers = [entry["peer"] for entry, reported in self.marked() if reported]
        shared = set(self.others_peers) - {NO_NODE}
        return {
            "reported_with_other": math.log1p(peers.count(self.other)),
            "reported_shared_peers": math.log1p(sum(peer in shared for peer in peers)),
        }

    def reported_numbers(self, place, stored):
        scale = math.hypot(self.fitted.scale[place], self.fitted.center[place] / 16) / 2
        value = math.asinh(self.event["numeric"][stored])
        past = [(float(entry["numeric"][stored]), reported) for entry, reported in self.judged()]
        cleared, reported = (
            [x for x, mark in past if mark == wanted and not math.isnan(x)] for wanted in (0, 1)
        )

        def against(numbers, usual):
            return bounded((value - math.asinh(usual(numbers))) / scale) if numbers else 0

        return {
            "against_cleared": against(cleared, mean),
            "against_highest_cleared": against(cleared, max),
            "against_reported": against(reported, mean),
        }
