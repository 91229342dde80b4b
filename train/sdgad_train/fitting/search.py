"""The choices that are left to validation: dropout, and whether corruptions or a teacher help."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from sdgad_core.model.sdgad import SDGAD
from sdgad_io.progress import Progress
from sdgad_train.evaluation.metrics import ValidationScore
from sdgad_train.fitting.datasets import TrainingSet, ValidationSet
from sdgad_train.fitting.hyperparameters import Hyperparameters
from sdgad_train.fitting.optimizer import Learnt, Schedule, descend
from sdgad_train.fitting.teacher import log_odds

_EPOCHS, _MIN_STEPS, _MAX_STEPS = 16, 300, 5000
# Training is brief with nothing to say when to stop, on corruptions alone, and with a teacher.
_BRIEF_STEPS = 600
_FEW_ANOMALIES = 150
_MIXED = 0.6  # the share of corruptions beside labelled anomalies


class Found(NamedTuple):
    learnt: Learnt
    corruption: float


@dataclass(frozen=True)
class Search:
    recipe: Hyperparameters
    lessons: TrainingSet
    exam: ValidationSet | None
    steps: int | None
    progress: Progress

    def best(self) -> Found:
        choices, anomalies = self.recipe.dropouts, len(self.lessons.anomalous)
        middle = choices[len(choices) // 2]
        dropouts = choices[:2] if anomalies < _FEW_ANOMALIES else choices[-2:]
        if not anomalies:
            return self._train("corruptions", middle, 1.0, self._brief)
        if not self.exam:
            return self._train("labels", dropouts[0], 0.0, self._brief)

        trials = [self._train(f"labels, dropout {d:g}", d, 0.0, self._full) for d in dropouts]
        labelled, short = _best_of(trials), min(self._full, _BRIEF_STEPS)
        if len(self.lessons.corrupted):
            alone = self._train("corruptions", middle, 1.0, short)
            if _keeps_up(_merit(alone), _merit(labelled)):
                dropout = min(labelled.learnt.model.architecture.dropout, middle)
                return self._train("labels and corruptions", dropout, _MIXED, self._full)
        if self.recipe.distils and anomalies >= _FEW_ANOMALIES:
            taught = replace(self, lessons=self.lessons._replace(log_odds=log_odds(self.lessons)))
            # The least dropout: the teacher already keeps the network from learning by heart.
            trials.append(taught._train("labels and trees", choices[-1], 0.0, short))
        return _best_of(trials)

    @property
    def _full(self) -> int:
        steps = _EPOCHS * len(self.lessons.normal) // Schedule.normals
        return self.steps or min(max(steps, _MIN_STEPS), _MAX_STEPS)

    @property
    def _brief(self) -> int:
        return self.steps or min(self._full, _BRIEF_STEPS)

    def _train(self, what: str, dropout: float, corruption: float, steps: int) -> Found:
        recipe, prepared = self.recipe, self.lessons.prepared
        model = SDGAD(recipe.layout, replace(recipe.architecture, dropout=dropout))
        model.preparation = prepared.preparation
        model.to(prepared.batch.device)
        schedule = Schedule(steps=steps, noise=recipe.noise, corruption=corruption)
        advance = self.progress(f"Training on {what}", steps)
        learnt = descend(model, self.lessons, self.exam, recipe.objective, schedule, advance)
        return Found(learnt, corruption)


def _keeps_up(corruptions: ValidationScore, labels: ValidationScore) -> bool:
    """Whether corruptions alone find the labelled anomalies nearly as well as labels do.

    If so, those anomalies are breaks of habit, and corruptions teach more ways to break one than
    validation can reward. If not, they only put harmless oddities ahead of fraud.
    """
    return labels.auroc - corruptions.auroc <= min((1 - labels.auroc) / 2, 0.05)


def _best_of(trials: list[Found]) -> Found:
    return max(trials, key=lambda trial: _merit(trial).total)


def _merit(found: Found) -> ValidationScore:
    assert found.learnt.merit
    return found.learnt.merit
