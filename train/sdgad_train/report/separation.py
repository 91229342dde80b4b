"""The charts of how well scores tell anomalies from normal events."""

from xml.etree.ElementTree import Element

import numpy as np

from sdgad_train.evaluation.report_data import ReportData
from sdgad_train.evaluation.thresholds import Curve
from sdgad_train.report.markup import percent
from sdgad_train.report.operating_point import OperatingPoint
from sdgad_train.report.plot import Axis, Plot, figure

_RECALLS = 400  # the most steps that the curve is drawn with
_EDGES = np.linspace(0, 1, 51)


def precision_recall(trial: ReportData, outcome: OperatingPoint) -> Element:
    title = "Precision and recall"
    plot = Plot(title, Axis.of_shares("Recall"), Axis.of_shares("Precision"))
    if not trial.has_both_classes:
        plot.notice("The curve needs both normal and anomalous labels")
        return figure(title, plot, {})

    curve = Curve.of(trial.scores, trial.labels, np.ones(len(trial.scores)))
    wanted = np.append(np.linspace(1, trial.anomalies, _RECALLS), max(outcome.caught, 1))
    cuts = np.unique(np.searchsorted(curve.caught, wanted))
    caught, judged = curve.caught[cuts], curve.judged[cuts]
    plot.steps(np.append(0, caught / trial.anomalies), caught / judged, "precision")
    chance = trial.anomalies / (trial.anomalies + trial.normals)
    plot.line([0, 1], [chance, chance], "rule chance")
    legend = {"precision": "Model", "chance": "Chance"}
    if outcome.precision is not None and outcome.recall is not None:
        text = f"{percent(outcome.precision)} precision, {percent(outcome.recall)} recall"
        plot.dot(outcome.recall, outcome.precision, "point", text, radius=5)
        plot.label(outcome.recall, outcome.precision, text)
        legend["point"] = "Threshold in use"
    return figure(title, plot, legend)


def distributions(trial: ReportData, outcome: OperatingPoint) -> Element:
    counts = {
        css: np.histogram(trial.scores[rows], _EDGES)[0]
        for css, rows in trial.classes.items()
        if rows.any()
    }
    title, largest = "Scores by label", max(int(found.max()) for found in counts.values())
    scores = Axis("Score", 0, 1, [(tick / 5, f"{tick / 5:g}") for tick in range(6)])
    events = Axis.of_powers("Events (log scale)", largest)
    plot = Plot(title, scores, events)
    # The largest class is drawn first, so that it hides none.
    for css in sorted(counts, key=lambda css: -counts[css].sum()):
        plot.steps(_EDGES, np.log10(np.maximum(counts[css], 0.1)), css)
    plot.line([outcome.threshold] * 2, [events.low, events.high], "rule point")
    plot.label(outcome.threshold, events.high, f"Threshold {outcome.threshold:.4f}")
    return figure(title, plot, {css: css.capitalize() for css in counts})
