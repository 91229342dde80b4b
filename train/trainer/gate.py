"""Decides whether a candidate is better than the live model, on events that neither has seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schemas.registry import Comparison, Decision
from schemas.trainer import TrainerSettings
from sdgad_core.manifest import Manifest
from sdgad_core.scoring import Scorer
from sdgad_io.archive.snapshot import Snapshot
from sdgad_io.progress import Progress, silent
from sdgad_io.values import iso_time, moment
from train.backtest import newest_batches
from train.metrics import Floats
from train.summary import percent
from train.trainer.window import Waiting, taken_as_normal

CONFIDENCE = 0.95

_RESAMPLINGS = 1000

Mask = NDArray[np.bool_]


class Contender(NamedTuple):
    manifest: Manifest
    scorer: Scorer


@dataclass(frozen=True)
class Window:
    """The events from position `start` to the newest."""

    start: int
    anomalous: Mask
    normal: Mask


@dataclass(frozen=True)
class Gate:
    data: Snapshot
    settings: TrainerSettings
    maturing: bool
    progress: Progress = silent

    def window(
        self, start: int, live: Manifest | None, candidate: Manifest | None = None
    ) -> Window:
        """From `start`, or from later if either model was fitted on events beyond it."""
        times = self.data.times
        for manifest in (live, candidate):
            if manifest and manifest.tuned_until is not None:
                start = max(start, int(np.searchsorted(times, manifest.tuned_until, "right")))
        labels = self.data.labels[start:]
        anomalous, normal = labels == 1, taken_as_normal(labels, self.maturing)

        since = iso_time(int(times[max(start - 1, 0)]))
        needed = self.settings.gate_min_positives
        if live and (anomalous.sum() < needed or not normal.any()):
            raise Waiting(
                f"normal events and {needed:,} positive labels (--gate-min-positives) to compare "
                f"with model {live.version} on: after {since}, where neither was fitted, there are "
                f"{normal.sum():,} and {anomalous.sum():,}"
            )
        if not len(labels):
            raise Waiting(f"events after {since}, to measure a candidate's alert rate on")
        return Window(start, anomalous, normal)

    def judge(
        self, candidate: Contender, live: Contender | None, start: int, rate_from: int = 0
    ) -> Decision:
        """The outcome is `passed` or `rejected`. Alert rates count from position `rate_from`."""
        window = self.window(start, live and live.manifest, candidate.manifest)
        models = [candidate, live] if live else [candidate]
        scores = np.empty((len(models), len(window.normal)))
        for places, _, batch in newest_batches(self.data.source, len(window.normal), self.progress):
            scores[:, places] = [model.scorer.score(batch) for model in models]

        thresholds = np.array([[model.manifest.threshold] for model in models])
        flagged = scores[:, max(rate_from - window.start, 0) :] >= thresholds
        rates = flagged.mean(axis=1).tolist()
        ap = comparison = None
        if window.anomalous.any() and window.normal.any():
            rankings = [Ranking(found[window.anomalous], found[window.normal]) for found in scores]
            ap = rankings[0].ap()
            if live:
                comparison = Comparison(
                    live=live.manifest.version,
                    live_ap=rankings[1].ap(),
                    live_alert_rate=rates[1],
                    confidence=confidence(*rankings),
                )
        passed, reason = self._rule(ap, rates[0], comparison)
        return Decision(
            outcome="passed" if passed else "rejected",
            reason=reason,
            window_start=moment(int(self.data.times[window.start])),
            window_end=moment(int(self.data.times[-1])),
            events=len(window.normal),
            positives=int(window.anomalous.sum()),
            unlabelled_as_normal=bool(
                np.isnan(self.data.labels[window.start :][window.normal]).any()
            ),
            ap=ap,
            alert_rate=rates[0],
            comparison=comparison,
        )

    def _rule(self, ap: float | None, rate: float, against: Comparison | None) -> tuple[bool, str]:
        settings, flags = self.settings, f"it flags {rate:.2%} of events"
        if against and ap is not None:
            versus = f"its AP is {ap:.4f} against the live model's {against.live_ap:.4f}"
            if ap <= against.live_ap + settings.gate_margin:
                return (
                    False,
                    f"{versus}, and it must win by {settings.gate_margin:g} (--gate-margin)",
                )
            if against.confidence < CONFIDENCE:
                return False, (
                    f"{versus}, but it is ahead in only {against.confidence:.1%} of resamplings of "
                    f"the anomalies, and must be in {CONFIDENCE:.0%}"
                )
            flags = f"{versus}, and {flags}"
        if not settings.min_alert_rate <= rate <= settings.max_alert_rate:
            return False, (
                f"{flags}, which is outside {percent(settings.min_alert_rate)} to "
                f"{percent(settings.max_alert_rate)}; --alert-rate sets a candidate's threshold"
            )
        return True, flags if against else f"there is no live model, and {flags}"


class Ranking:
    """Where a model puts each anomaly, which is all that AP depends on."""

    def __init__(self, anomalous: Floats, normal: Floats) -> None:
        self._order = np.argsort(-anomalous)
        ranked = -anomalous[self._order]
        self._last_tied = np.searchsorted(ranked, ranked, "right") - 1
        self._normals_above = np.searchsorted(np.sort(-normal), ranked, "right")

    def __len__(self) -> int:
        return len(self._order)

    def ap(self, copies: NDArray[np.int64] | None = None) -> float:
        """With that many copies of each anomaly."""
        weights = np.ones(len(self)) if copies is None else copies[self._order]
        caught = np.cumsum(weights)[self._last_tied]
        precision = caught / np.maximum(caught + self._normals_above, 1)
        return float(np.average(precision, weights=weights))


def confidence(candidate: Ranking, live: Ranking) -> float:
    """A paired bootstrap. Among few anomalies, one lucky hit is worth more AP than the margin."""
    random, size = np.random.default_rng(0), len(candidate)
    draws = (
        np.bincount(random.integers(size, size=size), minlength=size) for _ in range(_RESAMPLINGS)
    )
    return sum(candidate.ap(copies) > live.ap(copies) for copies in draws) / _RESAMPLINGS
