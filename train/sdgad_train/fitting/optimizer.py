"""Gradient descent on the objective, keeping the averaged weights that validate best."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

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


class Learnt(NamedTuple):
    model: SDGAD
    steps: int
    merit: ValidationScore | None


def descend(
    model: SDGAD,
    lessons: TrainingSet,
    exam: ValidationSet | None,
    objective: Objective,
    schedule: Schedule,
    advance: Callable[[int], None],
) -> Learnt:
    """The best checkpoint of `model`'s moving average or, with no exam, the last."""
    optimiser = torch.optim.AdamW(
        model.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    average = copy.deepcopy(model).eval().requires_grad_(False)
    parameters, means = list(model.parameters()), list(average.parameters())
    corrupted = round(schedule.corruption * schedule.anomalies)
    quotas = (
        (lessons.normal, schedule.normals),
        (lessons.anomalous, schedule.anomalies - corrupted),
        (lessons.corrupted, corrupted),
    )
    best, checkpoints = Learnt(average, schedule.steps, None), schedule.checkpoints

    for step in range(1, schedule.steps + 1):
        rows = torch.cat([_pick(rows, count) for rows, count in quotas if count])
        outputs = model(lessons.prepared[rows], schedule.noise)
        loss = objective(
            outputs.rows(slice(schedule.normals)), outputs.rows(slice(schedule.normals, None))
        )
        if lessons.log_odds is not None:
            gap = distillation_loss(outputs.log_likelihood, lessons.log_odds[rows])
            loss = loss + objective.distillation * gap
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
        # The average looks back over about the last fifth of the steps so far.
        for mean, parameter in zip(means, parameters, strict=True):
            mean.lerp_(parameter.detach(), 5 / (step + 4))
        advance(1)

        if exam and step in checkpoints:
            merit = exam.merit(average)
            if not best.merit or merit.total > best.merit.total:
                best = Learnt(copy.deepcopy(average), step, merit)
            elif schedule.is_stale(step, best.steps):
                advance(schedule.steps - step)
                break
    return best


def _pick(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randint(len(rows), (count,), device=rows.device)]
