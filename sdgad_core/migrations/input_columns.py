"""The columns that a model reads where its bundle lists none, as in format 1. They never change."""

from sdgad_core.events.layout import Layout
from sdgad_core.inputs.fitted import InputColumns

_RANKS = " ".join(f"is_rank_{rank}" for rank in range(16))
# Each is the plain columns, those of every numeric feature, and those of every categorical one.
_EVENT = (
    "met sent_to_other received_from_other since_sent_to_other since_received_from_other "
    "since_first_meeting share_met met_last met_lately shared_peers to_itself "
    "time_of_day_sine time_of_day_cosine traffic usual_hour",
    "value against_usual missing",
    f"rarity risk {_RANKS} share_same last_was_same since_same",
)
_CONTEXT = (
    "received_5min sent_5min received_hour sent_hour received_day sent_day received_week sent_week "
    "received_month sent_month received_ever sent_ever known life age_1 age_2 age_3 age_4 age_8 "
    "age_16 age_32 since_sent since_received last_was_sent share_sent gap_before_last last_gap "
    "usual_gap gap_deviation longest_gap simultaneous pauses distinct_peers repeated_peers",
    "usual leeway no_usual last_value recent_values highest_value",
    "",
)
_ENTRIES = ("present outgoing age gap met in_own_history in_other_history", "value", "same risk")
_MIN_HISTORY = {f"age_{n}": n for n in (2, 3, 4, 8, 16, 32)} | {"last_gap": 2, "gap_before_last": 3}


def unlisted_columns(layout: Layout, encoder: str) -> InputColumns:
    def of(plain: str, numeric: str, categorical: str) -> tuple[str, ...]:
        return (
            *(name for name in plain.split() if _MIN_HISTORY.get(name, 1) <= layout.history),
            *(f"{name}:{of}" for name in numeric.split() for of in layout.numeric),
            *(f"{name}:{of}" for name in categorical.split() for of in layout.categorical),
        )

    return InputColumns(of(*_EVENT), of(*_CONTEXT), () if encoder == "compact" else of(*_ENTRIES))
