"""Distillation: what the trees know, that the network follows them, and when they are asked."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from sdgad_core.model.sdgad import SDGAD
from sdgad_io.progress import silent
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.evaluation.metrics import ValidationScore
from sdgad_train.fitting import hyperparameter_search
from sdgad_train.fitting.datasets import InputDataset, TrainingSet, ValidationSet
from sdgad_train.fitting.hyperparameters import hyperparameters_for
from sdgad_train.fitting.teacher import taught
from sdgad_train.fitting.training_loop import Schedule, TrainedModel, train
from tests.core.traffic import CPU, LAYOUT, batch_of, prepared, traffic

SIZE, LABELLED = 5000, 4000
EVENTS, LABELS = traffic(SIZE)


def log_odds(training):
    return taught(training).log_odds


@pytest.fixture(scope="module")
def training():
    """The last events are in no class."""
    anomalous, rows = LABELS[:LABELLED] == 1, np.arange(LABELLED)
    inputs = InputDataset(prepared(EVENTS, anomalous), batch_of(EVENTS), np.arange(SIZE), CPU)
    return TrainingSet(inputs.cached(), rows[~anomalous], rows[anomalous], rows[:0])


def test_the_trees_rank_events_whose_labels_they_never_saw(training):
    torch.manual_seed(0)
    assert roc_auc_score(LABELS[LABELLED:], log_odds(training)[LABELLED:]) > 0.98


def test_the_seed_decides_the_trees(training):
    def seeded(seed):
        torch.manual_seed(seed)
        return log_odds(training)

    first, again, other = map(seeded, (1, 1, 2))
    assert first.equal(again)
    assert not first.equal(other)


def test_too_few_events_for_a_split_are_all_alike(training):
    found = log_odds(
        training._replace(normal=training.normal[:1], anomalous=training.anomalous[:1])
    )
    assert found.tolist() == [0] * SIZE


def test_the_network_learns_from_its_teacher_what_no_label_says(training):
    """This teacher distrusts one category, which has nothing to do with the labels."""
    distrusted = EVENTS["categorical"][:, 0] == 3
    distilled = training._replace(log_odds=torch.from_numpy(3.0 * distrusted))
    hyperparameters, schedule = (
        hyperparameters_for(TrainingSettings(), LAYOUT),
        Schedule(steps=60, noise=0.1),
    )

    def agreement(training):
        torch.manual_seed(0)
        model = SDGAD(training.inputs.preparation, hyperparameters.architecture)
        trained = train(
            model, training, None, hyperparameters.objective, schedule, lambda steps: None
        )
        likelihoods = trained.model(training.inputs[np.arange(LABELLED, SIZE)]).log_likelihood.mean(
            0
        )
        return roc_auc_score(distrusted[LABELLED:], -likelihoods)

    assert agreement(training) < 0.7
    assert agreement(distilled) > 0.9


@pytest.mark.parametrize(
    ("gain", "anomalies", "settings", "distilled"),
    [
        (0.01, 50, {}, True),
        (-0.01, 50, {}, False),
        (0.01, 49, {}, False),
        (0.01, 50, {"objective": "paper"}, False),
        (0.01, 50, {"encoder": "tcl"}, False),
    ],
    ids=["it wins", "it loses", "few anomalies", "the paper's objective", "another encoder"],
)
def test_the_default_is_distilled_only_where_that_validates_best(
    training, monkeypatch, gain, anomalies, settings, distilled
):
    def train(model, training, validation, objective, schedule, advance):
        auroc = 0.9 + gain * (training.log_odds is not None)
        return TrainedModel(model, 1, schedule.corruption, ValidationScore(auroc, 0, 40))

    monkeypatch.setattr(hyperparameter_search, "train", train)
    alike = torch.zeros(SIZE)
    monkeypatch.setattr(hyperparameter_search, "taught", lambda data: data._replace(log_odds=alike))
    hyperparameters = hyperparameters_for(TrainingSettings(**settings), LAYOUT)
    training = training._replace(anomalous=np.arange(anomalies))
    validation = ValidationSet(training.inputs, LABELS, np.ones(SIZE))
    found = hyperparameter_search.search(hyperparameters, training, validation, None, silent)
    assert found.score.auroc == 0.9 + gain * distilled
