"""The models in use, and their drift. These are worked out when Prometheus asks."""

from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from sdgad_core.events.layout import SECOND
from sdgad_processors.scorer.live_models import LiveModels, LoadedModel

# Each gauge's meaning, and its labels after `model`, which is live or shadow.
_GAUGES = {
    "model_info": ("The models that score.", "version", "device"),
    "model_data_timestamp_seconds": ("The time of the newest event that it was tuned on.",),
    "drift_events": ("The events that the recent figures rest on.",),
    "drift_score_psi": ("Population stability index of recent scores, against the bundle's.",),
    "drift_alert_ratio": ("Share of events that are flagged.", "period"),
    "drift_missing_ratio": ("Share of events that lack a feature.", "period", "feature"),
    "drift_unseen_ratio": ("Share with a value that the model does not know.", "period", "feature"),
}


class DriftMetrics(Collector):
    def __init__(self, serving: Callable[[], LiveModels]) -> None:
        self._serving = serving

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = {
            name: GaugeMetricFamily(f"sdgad_{name}", meaning, labels=["model", *labels])
            for name, (meaning, *labels) in _GAUGES.items()
        }
        for part, model in self._serving()._asdict().items():
            for name, labels, value in _samples(model) if model else ():
                gauges[name].add_metric([part, *labels], value)
        yield from gauges.values()


def _samples(model: LoadedModel) -> Iterator[tuple[str, list[str], float]]:
    yield "model_info", [model.version, model.device], 1
    if model.tuned_until is not None:
        yield "model_data_timestamp_seconds", [], model.tuned_until / SECOND
    if not (watch := model.watch):
        return
    drift = watch.drift
    yield "drift_events", [], drift.events
    periods = {"reference": (watch.alert_rate, drift.reference.shares)}
    if drift.events:
        periods["recent"] = drift.alert_rate, drift.recent
        yield "drift_score_psi", [], drift.psi
    for period, (alert_rate, shares) in periods.items():
        yield "drift_alert_ratio", [period], alert_rate
        for place, feature in enumerate(watch.features):
            yield "drift_missing_ratio", [period, feature], shares.missing[place]
            yield "drift_unseen_ratio", [period, feature], shares.unseen[place]
