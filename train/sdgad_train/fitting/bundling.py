"""From a trained network, and its scores on held-out events, to a bundle."""

from typing import Any, NamedTuple

import numpy as np
import structlog

from sdgad_core.arrays import Floats, Mask
from sdgad_core.bundle.bundle import Bundle, serialise
from sdgad_core.bundle.manifest import Manifest, checksum
from sdgad_core.model.sdgad import SDGAD
from sdgad_core.monitoring.drift import Reference
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.training import ThresholdSettings, TrainingSettings
from sdgad_train.evaluation.metrics import Labels, ranking_quality
from sdgad_train.evaluation.thresholds import Curve, recorded

_LOST = 0.02  # of the fraud that live alerts caught, the share that a successor may miss

log = structlog.get_logger()


class ScoredPart(NamedTuple):
    """A sample of one part, scored. Its labels may be unknown, even all of them."""

    part: str
    scores: Floats
    labels: Labels
    weights: Floats  # how many of the part's events each stands for
    until: int | None = None  # the time of the newest event that training saw
    reference: Reference | None = None
    alerted: Mask | None = None  # by the models that were live


def make_bundle(
    model: SDGAD,
    scored: ScoredPart,
    mapping: InputMapping,
    settings: TrainingSettings,
    notes: dict[str, Any] | None = None,
) -> Bundle:
    """A precision that is out of reach must not cost the model: it gives a warning.

    `notes` say how the model was trained, and must be fit for JSON.
    """
    part, scores, labels, weights, until, reference, alerted = scored
    curve = Curve.of(scores, labels, weights).compact()
    try:
        choice = curve.choose(settings)
    except UserError as unmet:
        log.warning(f"{unmet} The model keeps the default threshold; `sdgad threshold` moves it.")
        choice = curve.choose(ThresholdSettings())
    if choice.rule == "best_f1" and alerted is not None:
        # Among a few hundred anomalies, chance alone moves the best F1's recall by ten points.
        caught = weights * np.nan_to_num(labels) * alerted
        if caught.any():
            lowest = np.quantile(scores, _LOST, weights=caught, method="inverted_cdf")
            choice = curve.near_best_f1(float(lowest))
    ranking = {}
    if curve.has_both_classes:
        auroc, ap = ranking_quality(scores, labels, weights)
        ranking = {"auroc": auroc, "ap": ap}
    serialised = serialise(model)
    manifest = Manifest(
        layout=model.preparation.layout,
        architecture=model.architecture,
        mapping=mapping.to_dict(),
        split=settings.split,
        seed=settings.seed,
        training=notes or {},
        tuned_on=part,
        tuned_until=until,
        weights_checksum=checksum(serialised),
        curve=curve.to_dict(),
        reference=reference.to_dict() if reference else {},
        columns=model.preparation.columns,
        **recorded(curve, choice, ranking),
    )
    return Bundle(manifest, serialised)
