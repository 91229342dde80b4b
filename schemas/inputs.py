"""How the records of input and label topics are encoded."""

from typing import Annotated

from msgspec import Meta, Struct


class InputSettings(Struct, frozen=True, kw_only=True):
    max_clock_skew_s: Annotated[
        int, Meta(ge=0, description="An event further ahead of the clock is a dead letter.")
    ] = 3600
