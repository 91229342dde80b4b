"""Why an event scored high: what is unusual about it, and lowers the score when made ordinary."""

from sdgad_core.reasons.candidates import EVERYONE, Cause, ReasonKind
from sdgad_core.reasons.explainer import Explainer
from sdgad_core.reasons.population import PopulationStats

__all__ = ["EVERYONE", "Cause", "Explainer", "PopulationStats", "ReasonKind"]
