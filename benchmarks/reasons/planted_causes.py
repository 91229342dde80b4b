"""Which reasons are right for each scenario in train/sdgad_train/synthetic/scenarios.py."""

from sdgad_schemas.messages.alerts import Reason
from sdgad_train.synthetic import Kind

# What shows only in several payments together, at the account that the scenario is about.
PATTERNS = {
    Kind.CARD_TESTING: {"burst at src", "new_peers at src"},
    Kind.TAKEOVER: {"burst at src", "new_peers at src"},
    Kind.FAN_IN: {"burst at dst", "new_peers at dst"},
    Kind.RING: {"new_peers at src", "new_peers at dst"},
}
# What a scenario plants in each payment. A mule's victims pay more, and to a stranger, but neither
# would send an analyst to the mule. A ring's pace is a side effect.
PER_PAYMENT = {
    Kind.CARD_TESTING: {"small amount", "new payee"},
    Kind.TAKEOVER: {"large amount", "new payee"},
    Kind.FAN_IN: set(),
    Kind.RING: {"new payee"},
}


def claim(reason: Reason) -> str:
    """What a reason says, with its direction: a lull is no burst, and a known payee is not new."""
    match reason.kind, reason.value, getattr(reason, "expected", None) or reason.usual:
        case "velocity", float(gap), usual:
            lull = isinstance(usual, float) and gap >= usual
            return f"{'lull' if lull else 'burst'} at {reason.field}"
        case "number", float(value), float(usual):
            return f"{'large' if value > usual else 'small'} {reason.field}"
        case "counterparty", _, _:
            return "known payee" if reason.count else "new payee"
    return f"{reason.kind} at {reason.field}"
