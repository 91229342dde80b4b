"""The settings of `sdgad trainer`, beside those that it shares with `sdgad train`."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from sdgad_schemas.durations import microseconds
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.service import ServiceSettings


class Periods(NamedTuple):
    """In microseconds. All but `retrain` are of event time."""

    retention: int
    window: int
    quality: int
    shadow: int
    retrain: int


class TrainerSettings(ServiceSettings, frozen=True, kw_only=True):
    archive_interval_s: Annotated[
        float, Meta(ge=0.1, le=3600, description="Pause between readings of the topics.")
    ] = 2.0
    retention: Annotated[
        str | None, Meta(description="How far back the archive reaches (default 365d).")
    ] = None
    window: Annotated[str, Meta(description="How far back a candidate's examples reach.")] = "90d"
    quality_window: Annotated[
        str, Meta(description="The span that live precision and recall are measured on.")
    ] = "7d"

    retrain_every: Annotated[str, Meta(description="Longest pause between candidates.")] = "1d"
    retrain_after_labels: Annotated[
        int | None, Meta(ge=1, description="Train sooner, after this many new labels.")
    ] = None
    min_positives: Annotated[
        int, Meta(ge=0, description="Fewest labelled anomalies in the window to train on.")
    ] = 100

    gate_margin: Annotated[
        float, Meta(ge=0, le=1, description="How much more AP than the live model's is a win.")
    ] = 0.01
    gate_min_positives: Annotated[
        int, Meta(ge=1, description="Fewest anomalies to compare two models on.")
    ] = 10
    min_alert_rate: Annotated[
        float, Meta(ge=0, le=1, description="Least share of events that a candidate may flag.")
    ] = 0.0
    max_alert_rate: Annotated[
        float, Meta(gt=0, le=1, description="Largest share of events that a candidate may flag.")
    ] = 0.05
    promotion: Annotated[
        Literal["auto", "shadow", "manual"] | None,
        Meta(description="What becomes of a candidate that passes the gate (default auto)."),
    ] = None
    shadow_period: Annotated[
        str, Meta(description="How long a candidate stays the shadow before its second gate.")
    ] = "1d"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.periods()
        if self.min_alert_rate > self.max_alert_rate:
            raise UserError(
                f"--min-alert-rate is {self.min_alert_rate:g}, which is more than "
                f"--max-alert-rate, {self.max_alert_rate:g}."
            )

    def periods(self) -> Periods:
        return Periods(
            microseconds("--retention", "365d" if self.retention is None else self.retention),
            microseconds("--window", self.window),
            microseconds("--quality-window", self.quality_window),
            microseconds("--shadow-period", self.shadow_period, brief=True),
            microseconds("--retrain-every", self.retrain_every, brief=True),
        )
