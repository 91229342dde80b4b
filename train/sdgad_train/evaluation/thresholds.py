"""The thresholds worth having, what each flagged on held-out events, and the choice among them."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.bundle.manifest import Manifest
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.training import DEFAULT_ALERT_RATE, ThresholdSettings
from sdgad_train.evaluation.precision_recall import AlertCounts

# Batching moves a score by less than this, so a threshold keeps as far from any it saw, if it can.
_CLEARANCE = 2e-6
_STRETCH = 1e-5  # however crowded the scores, each stretch this long has a threshold
_ROUNDING = 1e-9  # of a share of summed weights
# Every share of two significant digits, from one in a million to all.
_SHARES = [digits / 10**power for power in range(2, 8) for digits in range(10, 101)]

Column = NDArray[np.float64]


class Choice(NamedTuple):
    rule: str  # best_f1, near_best_f1, precision, alert_rate or value
    target: float | None
    cut: int  # its place on the curve


@dataclass(frozen=True)
class Curve:
    """Thresholds from the highest, which flags nothing, to the lowest, which flags everything."""

    thresholds: Column
    alerts: Column
    judged: Column  # alerts that have a label
    caught: Column  # alerts that are anomalies, or as many as are expected to be

    @classmethod
    def of(cls, scores: Column, labels: NDArray[np.float32], weights: Column) -> "Curve":
        """Each threshold lies midway between two scores, so that rounding flips neither flag."""
        order = np.argsort(-scores, kind="stable")
        edges = np.concatenate([[1.0], scores[order], [0.0]])
        clear = _clear_gaps(edges)
        thresholds = (edges[:-1] + edges[1:]) / 2
        thresholds[0] = max(thresholds[0], edges[1] + _CLEARANCE)
        caught = weights * np.nan_to_num(labels)
        # Estimated labels alone say nothing of what a low threshold would cost.
        counted = weights, weights * ~np.isnan(labels) if np.any(labels == 0) else caught, caught
        counts = (np.concatenate([[0.0], np.cumsum(column[order])]) for column in counted)
        return cls(*(column[clear] for column in (thresholds, *counts)))

    @classmethod
    def from_dict(cls, stored: dict[str, list[float]]) -> "Curve":
        return cls(**{name: np.array(column) for name, column in stored.items()})

    def to_dict(self) -> dict[str, list[float]]:
        return {name: column.tolist() for name, column in vars(self).items()}

    def compact(self) -> "Curve":
        """Some hundreds of cuts that answer every target of two significant digits exactly."""
        cuts: list[int | None] = [0, len(self.alerts) - 1, *map(self.within, _SHARES)]
        if self.has_both_classes:
            cuts += [self.best_f1(), *map(self.reaching, _SHARES)]
        kept = sorted({cut for cut in cuts if cut is not None})
        return Curve(*(column[kept] for column in vars(self).values()))

    def counts(self, cuts: int | slice | NDArray[np.intp] = slice(None)) -> AlertCounts:
        """The last cut flags everything, so it has the totals."""
        columns = self.alerts, self.judged, self.caught
        return AlertCounts(*(column[at] for at in (-1, cuts) for column in columns))

    def figures(self, cut: int) -> dict[str, float]:
        return self.counts(cut).figures(float(self.thresholds[cut]))

    @property
    def has_both_classes(self) -> bool:
        return self.counts().has_both_classes

    def chances(self, scores: Column) -> Column:
        """That an event with each score is an anomaly. They never fall as the score rises."""
        from sklearn.isotonic import isotonic_regression

        events = np.diff(self.judged if self.has_both_classes else self.alerts)
        bands = np.flatnonzero(events > 0)
        shares = np.diff(self.caught)[bands] / events[bands]
        fitted = isotonic_regression(shares, sample_weight=events[bands], increasing=False)
        places = np.searchsorted(-self.thresholds[bands + 1], -scores)
        return np.asarray(fitted[places.clip(max=len(bands) - 1)])

    def caught_above(self, scores: Column) -> Column:
        return np.asarray(np.interp(-scores, -self.thresholds, self.caught))

    def best_f1(self) -> int:
        """Where unlabelled events part several cuts of the same F1, the middle one."""
        self._require_both_classes("F1")
        best = np.flatnonzero(self.judged == self.judged[np.argmax(self.counts().f1)])
        return int(best[len(best) // 2])

    def near_best_f1(self, wanted: float) -> Choice:
        """Down toward that threshold, while F1 stays within a standard error of its best."""
        best, f1 = self.best_f1(), self.counts().f1
        error = np.sqrt(f1[best] * (1 - f1[best]) / self.caught[-1])
        cuts = np.flatnonzero(f1 >= f1[best] - error)
        enough = cuts[(cuts >= best) & (self.thresholds[cuts] <= wanted)]
        cut = int(enough[0] if len(enough) else cuts[np.argmax(self.caught[cuts])])
        return Choice("near_best_f1", None, cut) if cut > best else Choice("best_f1", None, best)

    def within(self, alert_rate: float) -> int:
        """The lowest cut that keeps to the budget."""
        budget = alert_rate * self.alerts[-1] * (1 + _ROUNDING)
        return int(np.searchsorted(self.alerts, budget, side="right")) - 1

    def reaching(self, precision: float) -> int | None:
        """The cut of that precision that catches most, with the fewest alerts."""
        caught = self.caught * (self.caught >= precision * (1 - _ROUNDING) * self.judged)
        return int(np.argmax(caught)) if caught.any() else None

    def choose(self, wanted: ThresholdSettings) -> Choice:
        """Without a target: best F1, or a budget where the labels cannot give an F1."""
        if wanted.precision is not None:
            return self.choose_precision(wanted.precision)
        if wanted.alert_rate is None and self.has_both_classes:
            return self.choose_best_f1()
        alert_rate = wanted.alert_rate or DEFAULT_ALERT_RATE
        return Choice("alert_rate", alert_rate, self.within(alert_rate))

    def choose_best_f1(self) -> Choice:
        return Choice("best_f1", None, self.best_f1())

    def choose_precision(self, precision: float) -> Choice:
        self._require_both_classes("Precision")
        if (cut := self.reaching(precision)) is None:
            best = np.nanmax(self.counts().precision)
            raise UserError(
                f"No threshold has a precision of {precision:g} on the events that the model was "
                f"tuned on: the highest is {np.floor(best * 1000) / 1000:g}."
            )
        return Choice("precision", precision, cut)

    def choose_value(self, value: float) -> Choice:
        """The curve cannot tell what any value flags, so the nearest cut gives the figures."""
        if not 0 <= value <= 1:
            raise UserError(f"--value is a score, from 0 to 1; found {value:g}.")
        return Choice("value", value, int(np.argmin(np.abs(self.thresholds - value))))

    def _require_both_classes(self, measure: str) -> None:
        if not self.has_both_classes:
            raise UserError(
                f"{measure} needs both labels, but the events that the model was tuned on had "
                f"{self.judged[-1] - self.caught[-1]:,.0f} labelled normal and "
                f"{self.caught[-1]:,.0f} anomalous. Choose by --alert-rate."
            )


def _clear_gaps(edges: Column) -> NDArray[np.bool_]:
    """Between falling scores: the first gap, the last, each wide one, and a stretch's widest."""
    gaps = edges[:-1] - edges[1:]
    clear = gaps > 2 * _CLEARANCE
    clear[[0, -1]] = True
    for first, last in pairwise(np.flatnonzero(np.diff(edges // _STRETCH))):
        clear[first + gaps[first : last + 1].argmax()] = True
    return clear


def curve_of(manifest: Manifest) -> Curve:
    if not manifest.curve:
        raise UserError(f"Model {manifest.version} has no table of thresholds. Train it again.")
    return Curve.from_dict(manifest.curve)


def recorded(curve: Curve, choice: Choice, metrics: dict[str, float]) -> dict[str, Any]:
    """The fields of a manifest that follow from the choice."""
    figures = curve.figures(choice.cut)
    return {
        "threshold": choice.target if choice.rule == "value" else figures["threshold"],
        "threshold_rule": choice.rule,
        "threshold_target": choice.target,
        "metrics": metrics | figures,
    }


def with_threshold(manifest: Manifest, choice: Choice) -> Manifest:
    return replace(manifest, **recorded(curve_of(manifest), choice, manifest.metrics))
