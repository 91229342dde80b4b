"""What training makes of the events that have no label. docs/design/model.md gives the reasons."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from sdgad_core.arrays import Floats, Mask
from sdgad_core.events.layout import Layout
from sdgad_core.inputs.preparation import Preparation
from sdgad_train.evaluation.metrics import (
    SUREST,
    UNLIKELIEST,
    Labels,
    ValidationScore,
    ranking_quality,
)
from sdgad_train.fitting.datasets import InputDataset
from sdgad_train.fitting.examples import Examples, Positions
from sdgad_train.fitting.teacher import Classes, Teacher

_FEWEST = 10  # of each class, for a teacher to learn from or to be judged on
_MOST = 10_000  # of each class
_DECLINED_FRAUD = 0.5  # the share that is supposed, since no let-through payment can show it
_ALIKE = 0.1  # how far from 0.5 the AUROC between two samples of like events may be
_SKEWED = 4  # times as much fraud among the labelled as among the rest
_COMMON = 0.1  # a share below which a weak teacher is a likelier cause of that than the labelling
_PRIOR_ROUNDS = 200


class Labelling(NamedTuple):
    """Each has an item for every example. A label between 0 and 1 is a chance."""

    targets: Labels  # what the model learns from, and is validated on
    measured: Labels  # what sets its threshold, and gives its figures


@dataclass(frozen=True)
class Imputer:
    examples: Examples
    layout: Layout
    seed: int

    def labellings(self) -> list[Labelling]:
        """For validation to choose among, the preferred one first."""
        samples = self.examples.training, self.examples.validation
        labels = np.concatenate([sample.labels for sample in samples])
        unlabelled = np.concatenate([sample.unlabelled for sample in samples])
        targets = np.where(np.concatenate([sample.normal for sample in samples]), 0, labels)
        declined, teacher = np.flatnonzero(np.isnan(labels) & ~unlabelled), None
        if self.examples.training.mostly_unlabelled and (split := self._split(labels)):
            teacher, targets = self._teacher(*split), labels.copy()
            if self._unlabelled_is_honest(teacher, split, unlabelled):
                teacher, targets[unlabelled], labels[unlabelled] = None, 0, UNLIKELIEST
        if len(declined):
            labels[declined] = targets[declined] = self._chances_of(declined, targets)
        plain = Labelling(targets, labels)
        return [self._filled(plain, teacher, unlabelled), plain] if teacher else [plain]

    def _filled(self, plain: Labelling, teacher: Teacher, unlabelled: Mask) -> Labelling:
        """The teacher labels the rest. The model is still validated on real labels alone."""
        rows, size = np.flatnonzero(unlabelled), self.examples.training_rows.stop
        filled = plain.targets.copy()
        filled[rows] = _with_own_prior(teacher.likelihood_ratios(rows))
        # Where fraud is labelled far more readily than the rest, its share there misleads.
        weights = self._weights
        known, guessed = (np.average(filled[r], weights=weights[r]) for r in (~unlabelled, rows))
        skewed = known > _SKEWED * guessed and known > _COMMON
        measured = filled if skewed else plain.measured
        return Labelling(np.append(filled[:size], plain.targets[size:]), measured)

    def _unlabelled_is_honest(
        self, teacher: Teacher, split: tuple[Classes, Classes], unlabelled: Mask
    ) -> bool:
        """It is where only suspects were looked at: those normal events tell nothing of the rest.

        The sign is that the teacher scores the two differently. A rival then learns from the
        unlabelled as normal. Both rank the held-out anomalies against the labelled normals, and
        against the unlabelled, and the higher sum wins.
        """
        (training, validation), rows = split, np.flatnonzero(unlabelled)
        earlier = _spaced(rows[rows < validation.rows.min()], _MOST // 2)
        later = _spaced(rows[rows > validation.rows.min()], _MOST // 2)
        compared = Classes(validation.normal, later if len(later) else earlier)
        if abs(_score(teacher, compared).auroc - 0.5) < _ALIKE:
            return False
        rival = self._teacher(
            training._replace(normal=np.append(training.normal, earlier)),
            validation._replace(normal=np.append(validation.normal, later)),
        )
        both = validation, validation._replace(normal=compared.anomalous)
        return sum(_score(rival, each).total - _score(teacher, each).total for each in both) > 0

    def _chances_of(self, rows: Positions, labels: Labels) -> Floats:
        """Those that look most like the fraud that got through count most.

        The better the former system was, the less is left for a teacher to learn, and the more it
        underrates the declined. So its own mean counts only as far as its AP goes.
        """
        if not (split := self._split(labels)):
            return np.full(len(rows), _DECLINED_FRAUD)
        teacher, validation, weights = self._teacher(*split), split[1], self._weights
        prior_odds = weights[labels >= 0.5].sum() / weights[labels < 0.5].sum()
        odds = teacher.likelihood_ratios(rows) * prior_odds
        chances = odds / (1 + odds)
        trust = _score(teacher, validation, prior_odds).ap
        mean = trust * chances.mean() + (1 - trust) * max(_DECLINED_FRAUD, chances.mean())
        return np.asarray(chances * mean / chances.mean()).clip(1 - SUREST, SUREST)

    @property
    def _weights(self) -> Floats:
        return np.append(self.examples.training.weights, self.examples.validation.weights)

    def _split(self, labels: Labels) -> tuple[Classes, Classes] | None:
        """Where validation starts or, if it has too few labels, before the last third of them."""
        classes = np.flatnonzero(labels == 0), np.flatnonzero(labels >= 0.5)
        size = self.examples.training_rows.stop
        thirds = (rows[2 * len(rows) // 3] for rows in classes if len(rows))
        for start in size, min([size, *thirds]):
            training = Classes(*(_spaced(rows[rows < start], _MOST) for rows in classes))
            validation = Classes(*(_spaced(rows[rows >= start], _MOST) for rows in classes))
            if min(map(len, (*training, *validation))) >= _FEWEST:
                return training, validation
        return None

    def _teacher(self, training: Classes, validation: Classes) -> Teacher:
        """It has inputs of its own: a category's risk must know only the labels it trains on."""
        batch = self.examples.batch
        preparation = Preparation.fit(self.layout, batch, *training)
        inputs = InputDataset(preparation, batch, np.arange(len(batch)), torch.device("cpu"))
        return Teacher(inputs, self.seed, training, validation)


def _with_own_prior(likelihood_ratios: Floats) -> Floats:
    """The unlabelled may hold any share of anomalies. Expectation-maximisation finds it."""
    chances = np.full(len(likelihood_ratios), 0.5)
    for _ in range(_PRIOR_ROUNDS):
        odds = likelihood_ratios * chances.mean() / (1 - chances.mean())
        chances = np.clip(odds / (1 + odds), UNLIKELIEST, SUREST)
    return chances


def _score(teacher: Teacher, held_out: Classes, prior_odds: float | None = None) -> ValidationScore:
    """As if anomalies were that common."""
    weight = prior_odds / held_out.odds if prior_odds else 1
    weights = np.where(held_out.labels == 1, weight, 1.0)
    found = ranking_quality(teacher.log_odds(held_out.rows), held_out.labels, weights)
    return ValidationScore(*found, anomalies=len(held_out.anomalous))


def _spaced(rows: Positions, most: int) -> Positions:
    return rows[:: len(rows) // most + 1]
