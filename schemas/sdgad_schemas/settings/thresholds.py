"""How a threshold is chosen."""

from typing import Annotated

from msgspec import Meta, Struct

from sdgad_schemas.errors import UserError

DEFAULT_ALERT_RATE = 0.01


class ThresholdSettings(Struct, frozen=True, kw_only=True):
    """With neither: best F1 on the validation part or, without both labels there, a 1% budget."""

    precision: Annotated[
        float | None,
        Meta(gt=0, le=1, description="Catch as much as this precision allows, such as 0.8."),
    ] = None
    alert_rate: Annotated[
        float | None, Meta(gt=0, lt=1, description="Flag this share of events, such as 0.002.")
    ] = None

    def __post_init__(self) -> None:
        if self.precision is not None and self.alert_rate is not None:
            raise UserError("--precision and --alert-rate each choose the threshold. Give one.")
