"""Why an event scored high: what is unusual about it, and lowers the score when made ordinary."""

from sdgad_core.reasons.everyone import Everyone
from sdgad_core.reasons.explainer import Explainer
from sdgad_core.reasons.findings import EVERYONE, Cause, Subject

__all__ = ["EVERYONE", "Cause", "Everyone", "Explainer", "Subject"]
