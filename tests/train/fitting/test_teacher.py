"""Distillation: what the trees know, that the network follows them, and when they are asked."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from sdgad_core.inputs import Preparation
from sdgad_core.model.sdgad import SDGAD
from sdgad_io.progress import silent
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.evaluation.metrics import ValidationScore
from sdgad_train.fitting import search
from sdgad_train.fitting.datasets import Prepared, TrainingSet, ValidationSet
from sdgad_train.fitting.hyperparameters import recipe_for
from sdgad_train.fitting.optimizer import Learnt, Schedule, descend
from sdgad_train.fitting.teacher import log_odds
from tests.core.traffic import LAYOUT, tensors_of, traffic

SIZE, LABELLED = 5000, 4000
EVENTS, LABELS = traffic(SIZE)


@pytest.fixture(scope="module")
def lessons():
    """The last events are in no class."""
    batch, anomalous = tensors_of(EVENTS), torch.from_numpy(LABELS[:LABELLED] == 1)
    preparation = Preparation(LAYOUT, detailed=False)
    preparation.fit(batch[:LABELLED], anomalous)
    rows = torch.arange(LABELLED)
    return TrainingSet(Prepared(preparation, batch), rows[~anomalous], rows[anomalous], rows[:0])


def test_the_trees_rank_events_whose_labels_they_never_saw(lessons):
    torch.manual_seed(0)
    assert roc_auc_score(LABELS[LABELLED:], log_odds(lessons)[LABELLED:]) > 0.98


def test_the_seed_decides_the_trees(lessons):
    def seeded(seed):
        torch.manual_seed(seed)
        return log_odds(lessons)

    first, again, other = map(seeded, (1, 1, 2))
    assert first.equal(again)
    assert not first.equal(other)


def test_too_few_events_for_a_split_are_all_alike(lessons):
    found = log_odds(lessons._replace(normal=lessons.normal[:1], anomalous=lessons.anomalous[:1]))
    assert found.tolist() == [0] * SIZE


def test_the_network_learns_from_its_teacher_what_no_label_says(lessons):
    """This teacher distrusts one category, which has nothing to do with the labels."""
    distrusted = EVENTS["categorical"][:, 0] == 3
    taught = lessons._replace(log_odds=torch.from_numpy(3.0 * distrusted))
    recipe, schedule = recipe_for(TrainingSettings(), LAYOUT), Schedule(steps=60, noise=0.1)

    def agreement(lessons):
        torch.manual_seed(0)
        model = SDGAD(LAYOUT, recipe.architecture)
        learnt = descend(model, lessons, None, recipe.objective, schedule, lambda steps: None)
        likelihoods = learnt.model(lessons.prepared[LABELLED:]).log_likelihood.mean(0)
        return roc_auc_score(distrusted[LABELLED:], -likelihoods)

    assert agreement(lessons) < 0.7
    assert agreement(taught) > 0.9


@pytest.mark.parametrize(
    ("gain", "anomalies", "settings", "distilled"),
    [
        (0.01, 150, {}, True),
        (-0.01, 150, {}, False),
        (0.01, 149, {}, False),
        (0.01, 150, {"objective": "paper"}, False),
        (0.01, 150, {"encoder": "tcl"}, False),
    ],
    ids=["it wins", "it loses", "few anomalies", "the paper's objective", "another encoder"],
)
def test_the_default_is_distilled_only_where_that_validates_best(
    lessons, monkeypatch, gain, anomalies, settings, distilled
):
    def descend(model, lessons, exam, objective, schedule, advance):
        return Learnt(model, 1, ValidationScore(0.9 + gain * (lessons.log_odds is not None), 0, 40))

    monkeypatch.setattr(search, "descend", descend)
    monkeypatch.setattr(search, "log_odds", lambda lessons: torch.zeros(SIZE))
    recipe = recipe_for(TrainingSettings(**settings), LAYOUT)
    lessons = lessons._replace(anomalous=torch.arange(anomalies))
    exam = ValidationSet(lessons.prepared, LABELS, np.ones(SIZE))
    found = search.Search(recipe, lessons, exam, None, silent).best()
    assert found.learnt.merit.auroc == 0.9 + gain * distilled
