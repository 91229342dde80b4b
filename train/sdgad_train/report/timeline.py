"""The charts over time."""

import math
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from sdgad_core.decision import decide
from sdgad_core.events.layout import DAY, HOUR, SECOND
from sdgad_io.values.parsing import iso_time
from sdgad_train.evaluation.report_data import ReportData
from sdgad_train.report.markup import percent
from sdgad_train.report.plot import Axis, Plot, figure

_FEWEST_PERIODS, _MOST_PERIODS = 12, 45
_ALERTS_PER_PERIOD = 10  # with fewer, precision is mostly noise
_TICKS = 5
_LENGTHS = {
    "second": SECOND,
    "10 seconds": 10 * SECOND,
    "minute": 60 * SECOND,
    "5 minutes": 300 * SECOND,
    "15 minutes": 900 * SECOND,
    "hour": HOUR,
    "3 hours": 3 * HOUR,
    "6 hours": 6 * HOUR,
    "12 hours": 12 * HOUR,
    "day": DAY,
    "2 days": 2 * DAY,
    "week": 7 * DAY,
    "30 days": 30 * DAY,
    "90 days": 90 * DAY,
    "year": 365 * DAY,
    "5 years": 1826 * DAY,
    "50 years": 18_262 * DAY,
}


class Timeline:
    """A trial's events, counted in periods of a round length."""

    def __init__(self, trial: ReportData, threshold: float) -> None:
        flagged = decide(trial.scores, threshold)
        periods = min(max(flagged.sum() // _ALERTS_PER_PERIOD, _FEWEST_PERIODS), _MOST_PERIODS)
        first, last = int(trial.times.min()), int(trial.times.max())
        # Periods finer than the events' clock, as with one timestamp a day, would be mostly empty.
        clock = min(int(np.gcd.reduce(trial.times - first)), DAY)
        shortest = max((last - first) / periods, clock)
        self._name = next(name for name, length in _LENGTHS.items() if length >= shortest)
        self._length = _LENGTHS[self._name]
        # Long periods start on the first event's day, and short ones on the round hour or minute.
        self._start = first - first % min(self._length, DAY)
        period = (trial.times - self._start) // self._length
        self._size = int(period.max()) + 1

        def count(rows: NDArray[np.bool_]) -> NDArray[np.intp]:
            return np.bincount(period[rows], minlength=self._size)

        self._has_both_classes = trial.has_both_classes
        self._alerts = {css: count(rows & flagged) for css, rows in trial.classes.items()}
        self._anomalies = count(trial.classes["anomalous"])

    def alerts(self) -> Element:
        title, totals = "Alerts over time", np.sum(list(self._alerts.values()), 0)
        plot = Plot(title, self._axis(), Axis.of_counts(f"Alerts per {self._name}", totals.max()))
        stacked, legend = np.zeros(self._size), {}
        for css, counts in self._alerts.items():
            for period in np.flatnonzero(counts).tolist():
                legend[css], low = css.capitalize(), stacked[period]
                tip = f"{self._date(period)}: {counts[period]:,} {css}"
                width = min(0.76, self._size / 12)
                plot.bar(period, width, low, low + counts[period], css, tip)
            stacked += counts
        if not legend:
            plot.notice("No event reaches the threshold")
        return figure(title, plot, legend)

    def quality(self) -> Element:
        title, caught = "Precision and recall over time", self._alerts["anomalous"]
        judged = (caught + self._alerts["normal"]) * self._has_both_classes
        plot, legend = Plot(title, self._axis(), Axis.of_shares(f"Per {self._name}")), {}
        for css, among in (("recall", self._anomalies), ("precision", judged)):
            periods = np.flatnonzero(among)
            shares = caught[periods] / among[periods]
            plot.line(periods, shares, f"line {css}")
            for period, share in zip(periods.tolist(), shares.tolist(), strict=True):
                tip = f"{self._date(period)}: {css} {percent(share)} of {among[period]:,}"
                plot.dot(period, share, css, tip)
                legend[css] = css.capitalize()
        if not legend:
            plot.notice("No event is labelled anomalous")
        return figure(title, plot, dict(sorted(legend.items())))

    def _axis(self) -> Axis:
        """A period is drawn about its number, and named by its start. Midnights read best."""
        starts = self._start + np.arange(self._size) * self._length
        midnights = np.flatnonzero(starts % DAY == 0)
        daily = len(midnights) > 1
        named = midnights if daily else np.arange(self._size)
        named = named[:: math.ceil(len(named) / _TICKS)].tolist()
        ticks = [(period, self._date(period)[: 10 if daily else None]) for period in named]
        return Axis("Time (UTC)", -0.5, self._size - 0.5, ticks)

    def _date(self, period: int) -> str:
        moment = iso_time(self._start + period * self._length).replace("T", " ")
        if self._length < 60 * SECOND:
            return moment[11:19]
        return moment[: 16 if self._length < DAY else 10]
