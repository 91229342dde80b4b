"""The gate's decisions, as sentences."""

from sdgad_schemas.messages.registry import Decision

_OUTCOMES = {
    "promoted": "is live",
    "shadowed": "is the shadow",
    "passed": "passed the gate, and awaits `sdgad model promote {version}`",
    "rejected": "was rejected",
}


def decision_line(version: str, decision: Decision) -> str:
    start, end = (f"{at:%Y-%m-%d %H:%M}" for at in (decision.window_start, decision.window_end))
    unlabelled = " Unlabelled events counted as normal." * decision.unlabelled_as_normal
    doubts = f" AP is an estimate, as {decision.doubtful:,} may have been declined."
    outcome = _OUTCOMES[decision.outcome].format(version=version)
    return (
        f"Model {version} {outcome}: {decision.reason}. It was judged on "
        f"{decision.events:,} events, {decision.positives:,} of them positive, from {start} to "
        f"{end} UTC.{unlabelled}{doubts * bool(decision.doubtful)}"
    )
