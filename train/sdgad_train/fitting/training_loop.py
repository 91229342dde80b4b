"""Gradient descent on the objective, keeping the averaged weights that validate best."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from sdgad_core.model.losses import Objective, distillation_loss
from sdgad_core.model.sdgad import SDGAD
from sdgad_train.evaluation.metrics import ValidationScore
from sdgad_train.fitting.datasets import TrainingSet, ValidationSet


@dataclass(frozen=True, kw_only=True)
class Schedule:
    steps: int  # at most
    noise: float  # on the flow's input
    corruption: float = 0.0  # the share of each step's anomalies that is self-made
    # Every step sees both classes, however rare anomalies are.
    normals: int = 224
    anomalies: int = 32
    learning_rate: float = 3e-3
    weight_decay: float = 0.1

    @property
    def checkpoints(self) -> list[int]:
        """Evenly spaced in log: few anomalies are learnt, and then overlearnt, very early."""
        earlier = (round(self.steps / 1.4**back) for back in range(40, 0, -1))
        return [*(step for step in earlier if step >= 40), self.steps]

    def is_stale(self, step: int, best_step: int) -> bool:
        return step >= max(3 * best_step, 600)


class TrainedModel(NamedTuple):
    model: SDGAD
    steps: int
    corruption: float  # as in its schedule
    score: ValidationScore | None
    without_reports: ValidationScore | None = None  # where it reads them

    @property
    def quality(self) -> float:
        """What checkpoints and trials are chosen by. A model must do well when reports stop."""
        assert self.score
        return self.score.total + (self.without_reports.total / 2 if self.without_reports else 0)


def train(
    model: SDGAD,
    training: TrainingSet,
    validation: ValidationSet | None,
    objective: Objective,
    schedule: Schedule,
    advance: Callable[[int], None],
) -> TrainedModel:
    """The best checkpoint of `model`'s moving average or, with no validation set, the last."""
    optimiser = torch.optim.AdamW(
        model.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    average = copy.deepcopy(model).eval().requires_grad_(False)
    parameters, means = list(model.parameters()), list(average.parameters())
    corrupted = round(schedule.corruption * schedule.anomalies)
    quotas = schedule.normals, schedule.anomalies - corrupted, corrupted
    best = TrainedModel(average, schedule.steps, schedule.corruption, None)
    checkpoints = schedule.checkpoints
    turns = [
        (data, [data.repeated(of) for of in (data.normal, data.anomalous, data.corrupted)])
        for data in (training.without_reports or training, training)
    ]

    for step in range(1, schedule.steps + 1):
        # A step ranks its events against each other, so all of them have their reports or none.
        data, urns = turns[step % 2]
        classes = zip(urns, quotas, strict=True)
        rows = np.concatenate([of[torch.randint(len(of), (n,)).numpy()] for of, n in classes if n])
        outputs = model(data.inputs[rows], schedule.noise)
        loss = objective(
            outputs.rows(slice(schedule.normals)), outputs.rows(slice(schedule.normals, None))
        )
        if data.log_odds is not None:
            gap = distillation_loss(outputs.log_likelihood, data.log_odds[rows])
            loss = loss + objective.distillation * gap
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
        # The average looks back over about the last fifth of the steps so far.
        for mean, parameter in zip(means, parameters, strict=True):
            mean.lerp_(parameter.detach(), 5 / (step + 4))
        advance(1)

        if validation and step in checkpoints:
            blanked = validation.without_reports and validation.without_reports.score(average)
            now = TrainedModel(
                average, step, schedule.corruption, validation.score(average), blanked
            )
            if not best.score or now.quality > best.quality:
                best = now._replace(model=copy.deepcopy(average))
            elif schedule.is_stale(step, best.steps):
                advance(schedule.steps - step)
                break
    return best
