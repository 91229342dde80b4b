"""The report's charts: how well scores separate the classes, and alerts over time."""

import math
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats
from sdgad_core.decision import is_flagged
from sdgad_core.events.layout import DAY, HOUR, SECOND
from sdgad_io.values.parsing import moment
from sdgad_train.evaluation.evaluate import ReportData
from sdgad_train.evaluation.precision_recall import AlertCounts
from sdgad_train.evaluation.thresholds import Curve
from sdgad_train.report.markup import percent
from sdgad_train.report.plot import Axis, Plot

_RECALLS = 400  # the most steps that the curve is drawn with
_EDGES = np.linspace(0, 1, 51)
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


def charts(data: ReportData) -> list[Element]:
    timeline = _Timeline(data)
    return [_precision_recall(data), _distributions(data), timeline.alerts(), timeline.quality()]


def _precision_recall(data: ReportData) -> Element:
    plot = Plot("Precision and recall", Axis.of_shares("Recall"), Axis.of_shares("Precision"))
    counts = data.counts
    if not counts.has_both_classes:
        plot.notice("The curve needs both normal and anomalous labels")
        return plot.figure({})

    legend = {"precision": "Model"}
    if data.without_reports:
        plot.steps(*_curve(data.without_reports), "unreported")
        legend = {"precision": "With reports", "unreported": "Without"}
    plot.steps(*_curve(data), "precision")
    plot.line([0, 1], [counts.positives / counts.labelled] * 2, "rule chance")
    legend["chance"] = "Chance"
    if counts.judged:
        text = f"{percent(counts.precision)} precision, {percent(counts.recall)} recall"
        plot.dot(counts.recall, counts.precision, "point", text, radius=5)
        plot.label(counts.recall, counts.precision, text)
        legend["point"] = "Threshold"
    return plot.figure(legend)


def _curve(data: ReportData) -> tuple[Floats, Floats]:
    """Recalls from 0, and the precision between each two."""
    curve, counts = Curve.of(data.scores, data.labels, np.ones(len(data.scores))), data.counts
    wanted = np.append(np.linspace(1, counts.positives, _RECALLS), max(counts.caught, 1))
    steps = curve.counts(np.unique(np.searchsorted(curve.caught, wanted)))
    return np.append(0, steps.recall), steps.precision


def _distributions(data: ReportData) -> Element:
    counts = {
        css: np.histogram(data.scores[rows], _EDGES)[0]
        for css, rows in data.classes.items()
        if rows.any()
    }
    scores = Axis("Score", 0, 1, [(tick / 5, f"{tick / 5:g}") for tick in range(6)])
    events = Axis.of_powers("Events (log scale)", int(np.max(list(counts.values()))))
    plot, threshold = Plot("Scores by label", scores, events), data.manifest.threshold
    # The largest class is drawn first, so that it hides none.
    for css in sorted(counts, key=lambda css: -counts[css].sum()):
        plot.steps(_EDGES, np.log10(np.maximum(counts[css], 0.1)), css)
    plot.line([threshold] * 2, [events.low, events.high], "rule point")
    plot.label(threshold, events.high, f"Threshold {threshold:.4f}")
    return plot.figure({css: css.capitalize() for css in counts})


class _Timeline:
    """The events, counted in periods of a round length."""

    def __init__(self, data: ReportData) -> None:
        flagged = is_flagged(data.scores, data.manifest.threshold)
        periods = min(max(flagged.sum() // _ALERTS_PER_PERIOD, _FEWEST_PERIODS), _MOST_PERIODS)
        first, last = int(data.times.min()), int(data.times.max())
        # Periods finer than the events' clock, as with one timestamp a day, would be mostly empty.
        clock = min(int(np.gcd.reduce(data.times - first)), DAY)
        shortest = max((last - first) / periods, clock)
        self._name = next(name for name, length in _LENGTHS.items() if length >= shortest)
        self._length = _LENGTHS[self._name]
        # Long periods start on the first event's day, and short ones on the round hour or minute.
        self._start = first - first % min(self._length, DAY)
        period = (data.times - self._start) // self._length
        self._size = int(period.max()) + 1

        def count(rows: NDArray[np.bool_]) -> NDArray[np.intp]:
            return np.bincount(period[rows], minlength=self._size)

        self._counts = AlertCounts.of(flagged, data.labels, count)
        self._alerts = {css: count(rows & flagged) for css, rows in data.classes.items()}

    def alerts(self) -> Element:
        alerts = Axis.of_counts(f"Alerts per {self._name}", self._counts.alerts.max())
        plot = Plot("Alerts over time", self._axis(), alerts)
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
        return plot.figure(legend)

    def quality(self) -> Element:
        counts, legend = self._counts, {}
        shares = Axis.of_shares(f"Per {self._name}")
        plot = Plot("Precision and recall over time", self._axis(), shares)
        for css, among in (("recall", counts.positives), ("precision", counts.judged)):
            values = getattr(counts, css)
            periods = np.flatnonzero(~np.isnan(values))
            plot.line(periods, values[periods], f"line {css}")
            for period in periods.tolist():
                tip = f"{self._date(period)}: {css} {percent(values[period])} of {among[period]:,}"
                plot.dot(period, values[period], css, tip)
                legend[css] = css.capitalize()
        if not legend:
            plot.notice("No event is labelled anomalous")
        return plot.figure(dict(sorted(legend.items())))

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
        start = moment(self._start + period * self._length)
        if self._length < 60 * SECOND:
            return f"{start:%H:%M:%S}"
        return f"{start:%Y-%m-%d %H:%M}" if self._length < DAY else f"{start:%Y-%m-%d}"
