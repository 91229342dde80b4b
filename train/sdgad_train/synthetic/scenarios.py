"""How each kind of payment comes about. Every fraud stands beside its honest look-alike."""

from typing import NamedTuple

import numpy as np

from sdgad_train.synthetic.payments import DAY, HOUR, MINUTE, Floats, Integers, Payments
from sdgad_train.synthetic.population import DAYS, Population

_TRANSFER_SHARE = 0.25
_NEW_PAYEE_SHARE = 0.06
_RING_DENSITY = 0.9
_PEAK_HOURS = np.array([8.5, 12.5, 18.5])
_WEEK = np.array([0.9, 0.9, 0.95, 1.0, 1.2, 1.25, 0.8])


class Episodes(NamedTuple):
    """Short runs of payments."""

    starts: Floats  # [E] seconds
    sizes: Integers  # [E] payments

    def each(self, values: Integers) -> Integers:
        """One value an episode, as one value a payment."""
        return np.repeat(values, self.sizes)


class Scenarios:
    def __init__(self, population: Population, rng: np.random.Generator) -> None:
        self._who = population
        self._rng = rng

    def everyday(self, count: int) -> Payments:
        """Mostly at favourite merchants and to friends, by the hours of each payer's day."""
        who, rng = self._who, self._rng
        src = who.payers(count)
        transfer = rng.random(count) < _TRANSFER_SHARE
        dst = np.where(transfer, who.friends(src), who.favourite_merchants(src))
        new = np.flatnonzero(rng.random(count) < _NEW_PAYEE_SHARE)
        dst[new] = self._new_payees(src[new], _TRANSFER_SHARE)

        days_passed = np.concatenate([[0], np.cumsum(np.resize(_WEEK, DAYS))])
        moment = rng.uniform(days_passed[who.first_day[src]], days_passed[-1])
        day = np.searchsorted(days_passed, moment, side="right") - 1
        hour = rng.normal(rng.choice(_PEAK_HOURS, count) + who.body_clock[src], 1.8) % 24
        return Payments(src, dst, day * DAY + hour * HOUR, who.usual_amounts(src, dst))

    def burst(self, episodes: Episodes) -> Payments:
        """Rounds at a bar, or rides on a day out: small payments to one familiar merchant."""
        src = episodes.each(self._who.payers_at(episodes.starts))
        dst = self._who.cheapest_favourites(src)
        time = self._times(episodes, gap=6 * MINUTE)
        return Payments(src, dst, time, 0.6 * self._who.usual_amounts(src, dst))

    def card_testing(self, episodes: Episodes) -> Payments:
        """A stolen card is tried at one merchant after another, for a fraction of their prices."""
        src = episodes.each(self._who.payers_at(episodes.starts))
        dst = self._who.popular_merchants(len(src))
        time = self._times(episodes, gap=40)
        return Payments(src, dst, time, 0.3 * self._who.usual_amounts(src, dst))

    def splurge(self, episodes: Episodes) -> Payments:
        """A sofa, or a deposit to a new landlord: a large payment to somebody new."""
        src = episodes.each(self._who.payers_at(episodes.starts))
        dst = self._new_payees(src, transfers=0.3)
        time = self._times(episodes, gap=3 * HOUR)
        return Payments(src, dst, time, 5 * self._who.usual_amounts(src, dst))

    def takeover(self, episodes: Episodes) -> Payments:
        """An intruder drains an account: large payments to new payees, minutes apart."""
        src = episodes.each(self._who.payers_at(episodes.starts))
        dst = self._new_payees(src, transfers=0.3)
        time = self._times(episodes, gap=4 * MINUTE)
        return Payments(src, dst, time, 4 * self._who.usual_amounts(src, dst))

    def collection(self, episodes: Episodes) -> Payments:
        """Friends pay one of their circle back for a present or a dinner."""
        dst = episodes.each(self._who.payers_at(episodes.starts))
        src = self._who.friends(dst)
        time = self._times(episodes, gap=HOUR)
        return Payments(src, dst, time, self._who.usual_amounts(src, dst))

    def fan_in(self, episodes: Episodes) -> Payments:
        """Victims of a scam, strangers to each other, pay into one mule's account."""
        dst = episodes.each(self._who.anybody(len(episodes.starts)))
        src = self._who.strangers(dst)
        time = self._times(episodes, gap=10 * MINUTE)
        return Payments(src, dst, time, 2 * self._who.usual_amounts(src, dst))

    def rings(self, count: int) -> Payments:
        """In each, 10 to 15 strangers pay each other ordinary amounts, within a week."""
        rng, pairs, times = self._rng, [], []
        for size in np.minimum(rng.integers(10, 16, count), self._who.people):
            members = rng.choice(self._who.people, size, replace=False)
            every = rng.permuted(members[np.transpose(np.triu_indices(size, 1))], axis=1)
            pairs.append(every[rng.random(len(every)) < _RING_DENSITY])
            start = rng.uniform(min(self._who.first_day[members].max(), DAYS - 7), DAYS - 7)
            times.append((start + rng.uniform(0, 7, len(pairs[-1]))) * DAY)
        src, dst = np.concatenate(pairs).T
        return Payments(src, dst, np.concatenate(times), self._who.usual_amounts(src, dst))

    def _new_payees(self, src: Integers, transfers: float) -> Integers:
        transfer = self._rng.random(len(src)) < transfers
        return np.where(transfer, self._who.strangers(src), self._who.popular_merchants(len(src)))

    def _times(self, episodes: Episodes, gap: float) -> Floats:
        """Payments follow their episode's start, `gap` seconds apart on average."""
        starts, sizes = episodes
        elapsed = np.cumsum(1 + self._rng.exponential(gap, sizes.sum()))
        times: Floats = np.repeat(starts - elapsed[np.cumsum(sizes) - sizes], sizes) + elapsed
        return times
