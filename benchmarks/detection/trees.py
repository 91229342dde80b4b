"""The baseline: LightGBM on the default model's inputs, tuned on the same validation part."""

from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from benchmarks.detection.replay import batches_at
from sdgad_core.arrays import Floats
from sdgad_core.events.batch import Batch
from sdgad_io.datasets.source import EventSource
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.evaluation.metrics import Labels, ValidationScore
from sdgad_train.evaluation.split import divide
from sdgad_train.fitting.fit import fit

if TYPE_CHECKING:
    import lightgbm

_NORMALS = 40_000  # kept of each part
_LEAVES = (5, 18, 63)
_ANOMALY_WEIGHTS = (1, 10)
_MAX_ROUNDS = 1000
_PATIENCE = 40
_PARAMETERS = {
    "objective": "binary",
    "metric": ["auc", "average_precision"],
    "learning_rate": 0.08,
    "feature_fraction": 0.3,
    "lambda_l2": 10,
    "max_bin": 127,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


class Trees:
    def __init__(
        self, source: EventSource, mapping: InputMapping, settings: TrainingSettings
    ) -> None:
        import lightgbm

        # The default model's own inputs. They are fixed before the first step, so one is enough.
        one_step, scoring = structs.replace(settings, steps=1), ScoringSettings(device="cpu")
        self._preparation = fit(source, mapping, one_step, scoring).preparation(source.layout)
        labels = next(source.chunks(len(source))).labels
        random = np.random.default_rng(settings.seed)
        training, validation = (
            lightgbm.Dataset(
                np.concatenate([self._columns(batch) for batch in batches_at(source, rows)]),
                labels[rows],
                weight=weights,
                params=_PARAMETERS,
            )
            for rows, weights in (
                _sample(labels, part, random) for part in divide(len(source), settings.split)[:2]
            )
        )
        trials = [
            _grow(training, validation, leaves, weight, settings.seed)
            for leaves, weight in product(_LEAVES, _ANOMALY_WEIGHTS)
        ]
        _, self._booster, self.chosen = max(trials, key=lambda trial: trial.score)

    def score(self, batch: Batch) -> Floats:
        rounds = int(self.chosen["rounds"])
        columns = self._columns(batch)
        return np.asarray(self._booster.predict(columns, num_iteration=rounds, num_threads=1))

    def _columns(self, batch: Batch) -> NDArray[np.float32]:
        """[N, columns]: all that the compact encoder reads."""
        event, context, *_ = self._preparation(batch)
        return np.hstack([*event.transpose(1, 2, 0), *context.transpose(1, 2, 0)])


def _sample(
    labels: Labels, part: range, random: np.random.Generator
) -> tuple[NDArray[np.intp], Floats]:
    """Every anomaly, and some normal events that weigh as much as all of them."""
    normal, anomalous = (part.start + np.flatnonzero(labels[part] == label) for label in (0, 1))
    kept = random.permutation(normal)[:_NORMALS]
    rows = np.sort(np.concatenate([kept, anomalous]))
    return rows, np.where(labels[rows] == 1, 1, len(normal) / len(kept))


class _Trial(NamedTuple):
    score: float
    booster: "lightgbm.Booster"
    chosen: dict[str, float]


def _grow(
    training: "lightgbm.Dataset",
    validation: "lightgbm.Dataset",
    leaves: int,
    anomaly_weight: float,
    seed: int,
) -> _Trial:
    """Stops by the score that picks SDGAD's checkpoint."""
    import lightgbm

    choices = {"num_leaves": leaves, "scale_pos_weight": anomaly_weight}
    booster = lightgbm.Booster(_PARAMETERS | choices | {"seed": seed}, training)
    booster.add_valid(validation.set_reference(training), "validation")
    best, rounds, anomalies = 0.0, 0, int(np.sum(validation.get_label()))
    for done in range(1, _MAX_ROUNDS + 1):
        booster.update()
        auroc, ap = (found[2] for found in booster.eval_valid())
        if (score := ValidationScore(auroc, ap, anomalies).total) > best:
            best, rounds = score, done
        elif done - rounds >= _PATIENCE:
            break
    return _Trial(best, booster, {**choices, "rounds": rounds})
