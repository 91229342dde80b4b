"""The settings of `sdgad rings`, and the message that it prints and publishes."""

import math
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from schemas.durations import microseconds
from schemas.errors import UserError

RING_SCHEMA_VERSION = 1
USUAL_WINDOW = "30d"

_MOST_STEPS = 1000  # in one window


class Windows(NamedTuple):
    """In microseconds. They end at the multiples of `step`, counted from 1970."""

    length: int
    step: int


class RingSettings(Struct, frozen=True, kw_only=True):
    ring_window: Annotated[
        str | None, Meta(description="Event time in a window (default 30d; a file is also one).")
    ] = None
    ring_step: Annotated[
        str | None, Meta(description="From one window's end to the next (default half; live, 1d).")
    ] = None
    ring_min_members: Annotated[
        int, Meta(ge=4, le=50, description="Fewest members of a ring: more than a household.")
    ] = 6
    ring_max_events: Annotated[
        int, Meta(ge=1, le=500_000_000, description="Most events in a window.")
    ] = 5_000_000

    def __post_init__(self) -> None:
        self.windows()

    def windows(self, longest_usual_step: float = math.inf) -> Windows:
        window = self.ring_window or USUAL_WINDOW
        length = microseconds("--ring-window", window)
        step = math.ceil(min(length / 2, max(longest_usual_step, length / _MOST_STEPS)))
        if self.ring_step:
            step = microseconds("--ring-step", self.ring_step)
        if not length >= step >= length / _MOST_STEPS:
            raise UserError(
                f"--ring-step must be at most --ring-window, {window}, and at least a thousandth "
                f"of it; found {self.ring_step}."
            )
        return Windows(length, step)


class Amounts(Struct, frozen=True):
    total: float
    median: float


class Ring(Struct, frozen=True, kw_only=True):
    """A group of accounts that is far denser than chance, keyed by its id."""

    id: Annotated[str, Meta(description="It stays the same when the ring changes.")]
    members: Annotated[list[str], Meta(description="The accounts; among merchants, the customers.")]
    merchants: Annotated[list[str], Meta(description="Those that the members share, if any.")]
    priority: Annotated[Literal["high", "low"], Meta(description="What to open first.")]
    score: Annotated[
        float, Meta(ge=0, le=1, description="A rank, and no probability. High is 0.5 or more.")
    ]
    density: Annotated[float, Meta(description="The share of its possible edges that it has.")]
    expected_density: Annotated[float, Meta(description="The same by chance, given its degrees.")]
    surprise: Annotated[float, Meta(description="How unlikely its edges are, in nats.")]
    gdsa: Annotated[float, Meta(description="Above 0, members are unlike those whom they pay.")]
    edges: Annotated[int, Meta(description="Pairs of its accounts that have a payment.")]
    payments: Annotated[int, Meta(description="Between its accounts, in the window.")]
    amounts: Annotated[dict[str, Amounts], Meta(description="Of those, by numeric feature.")]
    first_time: Annotated[str, Meta(description="Of the first of those, in ISO 8601 and UTC.")]
    last_time: Annotated[str, Meta(description="Of the last.")]
    new_accounts: Annotated[
        list[str], Meta(description="Its members that have no other payment in the window.")
    ]
    new_merchants: Annotated[list[str], Meta(description="Likewise, of its merchants.")]
    window_start: Annotated[str, Meta(description="The window's first instant.")]
    window_end: Annotated[str, Meta(description="The first instant after it.")]
    schema_version: Annotated[int, Meta(description="Fields may be added within a version.")]
