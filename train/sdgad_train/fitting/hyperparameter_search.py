"""The choices that are left to validation: dropout, and whether corruptions or a teacher help."""

from dataclasses import replace

from sdgad_core.model.sdgad import SDGAD
from sdgad_io.progress import Progress
from sdgad_train.evaluation.metrics import ValidationScore
from sdgad_train.fitting.datasets import TrainingSet, ValidationSet
from sdgad_train.fitting.hyperparameters import Hyperparameters
from sdgad_train.fitting.teacher import taught
from sdgad_train.fitting.training_loop import Schedule, TrainedModel, train

_EPOCHS, _MIN_STEPS, _MAX_STEPS = 16, 300, 5000
# Training is brief with nothing to say when to stop, on corruptions alone, and with a teacher.
_BRIEF_STEPS = 600
_FEW_ANOMALIES = 150
_FEWEST_TO_DISTIL = 50
_MIXED = 0.6  # the share of corruptions beside labelled anomalies


def search(
    hyperparameters: Hyperparameters,
    training: TrainingSet,
    validation: ValidationSet | None,
    steps: int | None,
    progress: Progress,
) -> TrainedModel:
    def run(what: str, dropout: float, corruption: float, steps: int) -> TrainedModel:
        architecture = replace(hyperparameters.architecture, dropout=dropout)
        model = SDGAD(training.inputs.preparation, architecture).to(training.inputs.device)
        schedule = Schedule(steps=steps, noise=hyperparameters.noise, corruption=corruption)
        advance = progress(f"Training on {what}", steps)
        return train(model, training, validation, hyperparameters.objective, schedule, advance)

    passes = 2 if training.without_reports else 1  # every other step goes without
    epochs = _EPOCHS * len(training.normal) // Schedule.normals
    full = steps or min(passes * max(epochs, _MIN_STEPS), _MAX_STEPS)
    brief = min(full, passes * _BRIEF_STEPS)
    choices, anomalies = hyperparameters.dropouts, len(training.anomalous)
    middle = choices[len(choices) // 2]
    dropouts = choices[:2] if anomalies < _FEW_ANOMALIES else choices[-2:]
    if not anomalies:
        return run("corruptions", middle, 1.0, steps or brief)
    if not validation:
        return run("labels", dropouts[0], 0.0, steps or brief)

    best = _best_of(*(run(f"labels, dropout {each:g}", each, 0.0, full) for each in dropouts))
    if len(training.corrupted):
        alone = run("corruptions", middle, 1.0, min(full, _BRIEF_STEPS))
        if _keeps_up(_score(alone), _score(best)):
            dropout = min(best.model.architecture.dropout, middle)
            return run("labels and corruptions", dropout, _MIXED, full)
    if hyperparameters.distils and anomalies >= _FEWEST_TO_DISTIL:
        training = taught(training)
        # The least dropout: the teacher already keeps the network from learning by heart.
        return _best_of(best, run("labels and trees", choices[-1], 0.0, brief))
    return best


def _keeps_up(corruptions: ValidationScore, labels: ValidationScore) -> bool:
    """Whether corruptions alone find the labelled anomalies nearly as well as labels do.

    If so, those anomalies are breaks of habit, and corruptions teach more ways to break one than
    validation can reward. If not, they only put harmless oddities ahead of fraud.
    """
    return labels.auroc - corruptions.auroc <= min((1 - labels.auroc) / 2, 0.05)


def _best_of(*models: TrainedModel) -> TrainedModel:
    return max(models, key=lambda trained: trained.quality)


def _score(trained: TrainedModel) -> ValidationScore:
    assert trained.score
    return trained.score
