"""What the settings ask training to build, and to minimise."""

from dataclasses import replace
from typing import NamedTuple

from sdgad_core.events.layout import Layout
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.encoders import PRESETS, encoder_named
from sdgad_core.model.losses import Objective
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.training import TrainingSettings

_SIZES = ("width", "hidden", "layers", "heads", "couplings")
# Eq. 7 alone parts the classes only slightly, and the default's noise would drown that.
_NOISE = {"ranked": 0.1, "paper": 0.01}


class Hyperparameters(NamedTuple):
    layout: Layout
    architecture: Architecture
    objective: Objective
    dropouts: tuple[float, ...]
    corrupts: bool
    distils: bool
    noise: float


def hyperparameters_for(settings: TrainingSettings, stored: Layout) -> Hyperparameters:
    encoder = encoder_named(settings.encoder)
    if not (preset := PRESETS.get((settings.encoder, settings.size))):
        raise UserError(f"The {settings.encoder} encoder has no --size {settings.size}.")
    history = settings.length or min(preset.history, stored.history)
    if history > stored.history:
        raise UserError(
            f"--length is {history}, but only {stored.history} interactions are kept for each "
            "account. Raise --history too, here and on the workers."
        )
    sizes = {name: size for name in _SIZES if (size := getattr(settings, name))}
    architecture = replace(preset.architecture, residual=settings.residual, **sizes)
    layout, corrupts = replace(stored, history=history), settings.objective != "paper"
    objective, noise = _objective(settings), _NOISE[settings.objective]
    distils = corrupts and not encoder.reads_entries  # trees see only the summaries
    return Hyperparameters(
        layout, architecture, objective, preset.dropouts, corrupts, distils, noise
    )


def _objective(settings: TrainingSettings) -> Objective:
    r_min = 0.99 * settings.r_max if settings.r_min is None else settings.r_min
    if r_min > settings.r_max:
        raise UserError(f"--r-min is {r_min:g}, which is more than --r-max, {settings.r_max:g}.")
    objective = Objective(
        alpha=settings.alpha,
        tau=settings.tau,
        r_min=r_min,
        r_max=settings.r_max,
        boundary=settings.lambda_boundary * settings.bi_boundary,
        restriction=settings.lambda_restriction * settings.restriction,
    )
    return replace(objective, ranking=0) if settings.objective == "paper" else objective
