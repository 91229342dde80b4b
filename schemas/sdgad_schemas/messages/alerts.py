"""Scores, and alerts with their reasons, as they go out."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from sdgad_schemas.policy import ActionName

ALERT_SCHEMA_VERSION = 1
Unit = Annotated[float, Meta(ge=0, le=1)]


class Score(Struct, kw_only=True, gc=False):
    """One event's score, keyed by its id."""

    id: Annotated[str, Meta(description="The event's id.")]
    score: Annotated[Unit, Meta(description="Higher is more anomalous.")]
    flagged: Annotated[bool, Meta(description="Whether the score reaches the threshold.")]
    late: Annotated[bool, Meta(description="Whether an endpoint had already seen a later event.")]
    repeat: Annotated[
        bool, Meta(description="Whether this payment has come before, with other features.")
    ] = False
    degraded: Annotated[
        bool,
        Meta(description="Whether a feature or the time is missing or far off, for this model."),
    ] = False
    model: Annotated[str, Meta(description="The version of the model that scored it.")]
    decision: Annotated[
        ActionName, Meta(description="The policy's, or the answer that `serve` gave.")
    ] = "approve"
    rules: Annotated[
        Sequence[str], Meta(description="All that matched, in the policy's order.")
    ] = ()
    policy: Annotated[str | None, Meta(description="The policy's version; null without one.")] = (
        None
    )


class Reason(Struct, kw_only=True, gc=False):
    """Something about an event that is unusual, and that raises its score."""

    kind: Annotated[
        str,
        Meta(
            description="number, category, counterparty, new_peers, direction, velocity, "
            "time_of_day, profile, no_payee, reports, shared_entity, new_entity or "
            "entity_velocity. More may be added."
        ),
    ]
    field: Annotated[
        str, Meta(description="The feature, endpoint, entity or time, by your name for it.")
    ]
    value: Annotated[
        float | str | None,
        Meta(
            description="What was seen; null if missing. For velocity and entity_velocity, "
            "seconds between events; for new_peers and direction, `count` as a share of `out_of`; "
            "for reports, shared_entity and new_entity, the account or the entity's last four "
            "characters."
        ),
    ]
    usual: Annotated[
        float | str | None,
        Meta(description="The account's usual value, if it has one. For profile, everyone's."),
    ]
    count: Annotated[
        int | None,
        Meta(
            description="How many of the account's last events were like this one. For reports, "
            "frauds; for shared_entity, payers; for new_entity, the entity's events with this "
            "payer."
        ),
    ]
    out_of: Annotated[int | None, Meta(description="How many events `count` was taken from.")]
    period: Annotated[
        float | None,
        Meta(
            description="For reports and shared_entity, the seconds before the event that `count` "
            "covers, or null for all that is known. For new_entity, the entity's age."
        ),
    ] = None
    at_least: Annotated[
        bool, Meta(description="Whether `period` may hold more than `count`, beyond what is kept.")
    ] = False
    unusual_for: Annotated[
        str | None,
        Meta(description="src, dst, entity or everyone, whatever your names for them are."),
    ] = None
    expected: Annotated[
        float | str | None,
        Meta(description="The usual value of whoever it is unusual for, in the units of `value`."),
    ] = None
    score_drop: Annotated[
        Unit, Meta(description="How far the score falls when this alone is ordinary.")
    ]
    text: Annotated[str, Meta(description="The same as a sentence, whose wording may change.")]


class Alert(Score, kw_only=True):
    """An event that was not approved, keyed by its id."""

    decision: Annotated[
        ActionName, Meta(description="The policy's, or the answer that `serve` gave.")
    ] = "review"
    rule: Annotated[str | None, Meta(description="The one that decided; null if none did.")] = None
    served: Annotated[bool, Meta(description="Whether `serve` gave the decision.")] = False
    src: Annotated[str, Meta(description="The payer.")]
    dst: Annotated[str | None, Meta(description="The payee; null if the payment has none.")]
    entities: Annotated[
        dict[str, str | None],
        Meta(description="The last four characters of each stored entity; null if missing."),
    ] = {}
    time: Annotated[str, Meta(description="The event's time, in ISO 8601 and UTC.")]
    threshold: Annotated[Unit, Meta(description="The score from which the model flags.")]
    features: Annotated[
        dict[str, float | str | None], Meta(description="The stored features; null if missing.")
    ]
    passthrough: Annotated[dict[str, Any], Meta(description="Fields copied from the input.")]
    reasons: Annotated[list[Reason], Meta(description="Up to three, strongest first.")]
    schema_version: Annotated[int, Meta(description="Fields may be added within a version.")]
