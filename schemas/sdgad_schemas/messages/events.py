"""Events and labels, as they come in."""

from typing import Annotated

from msgspec import Meta, Struct


class Interaction(Struct, kw_only=True):
    """A payment under the default input mapping. Its features are further fields."""

    id: Annotated[
        str | int | None, Meta(description="Without one, TOPIC:PARTITION:OFFSET is used.")
    ] = None
    src: Annotated[str | int, Meta(description="The payer.")]
    dst: Annotated[str | int, Meta(description="The payee.")]
    time: Annotated[str | float, Meta(description="ISO 8601, or seconds since 1970.")]


class Label(Struct, kw_only=True):
    """A verdict on an event, under the default names. The latest for an id wins."""

    id: Annotated[str | int, Meta(description="The event's id.")]
    label: Annotated[
        int | bool | str | None,
        Meta(description="1 or true for fraud; 0 or false if not; null changes nothing."),
    ]
    labeled_at: Annotated[
        str | float | None,
        Meta(description="Read like an event's time. Without it, the record's timestamp is used."),
    ] = None
