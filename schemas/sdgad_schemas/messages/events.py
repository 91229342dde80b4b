"""Events, labels and reports, as they come in."""

from typing import Annotated

from msgspec import Meta, Struct


class Interaction(Struct, kw_only=True):
    """A payment under the default input mapping. Features and entities are further fields."""

    id: Annotated[
        str | int | None, Meta(description="Without one, TOPIC:PARTITION:OFFSET is used.")
    ] = None
    src: Annotated[str | int, Meta(description="The payer.")]
    dst: Annotated[str | int | None, Meta(description="The payee, if it has one.")] = None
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


class Report(Struct, kw_only=True):
    """A label with the accounts and entities of its payment. These names hold under any mapping."""

    id: Annotated[str | int, Meta(description="The payment's id.")]
    src: Annotated[str | int | None, Meta(description="Its payer.")] = None
    dst: Annotated[str | int | None, Meta(description="Its payee.")] = None
    entities: Annotated[
        dict[str, str | int | None], Meta(description="Its entities, by their names in --entities.")
    ] = {}
    time: Annotated[str | float, Meta(description="Its time, read like an event's.")]
    label: Annotated[
        int | bool | str | None,
        Meta(description="1 or true for fraud; 0 or false withdraws that; null changes nothing."),
    ]
    labeled_at: Annotated[
        str | float | None,
        Meta(description="Read like `time`. Without it, the record's timestamp is used."),
    ] = None
