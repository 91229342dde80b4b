"""Results for each kind of anomaly."""

import numpy as np
import pytest

from sdgad_train.evaluation.breakdown import break_down
from sdgad_train.evaluation.metrics import measure


def test_a_kind_measures_as_if_the_other_anomalies_were_not_there():
    random = np.random.default_rng(0)
    scores = random.integers(0, 20, 600) / 20
    labels = random.choice([0, 1, np.nan], 600, p=[0.7, 0.2, 0.1])
    values = random.choice(["T", "S", ""], 600, p=[0.6, 0.3, 0.1]).astype(object)
    kinds = break_down(scores, labels, values[labels == 1], 0.75)
    assert [kind.value for kind in kinds] == ["T", "S", ""]
    for kind in kinds:
        kept = (labels == 0) | (values == kind.value)
        expected = vars(measure(scores[kept], labels[kept], 0.75)) | {"value": kind.value}
        assert vars(kind) == pytest.approx({name: expected[name] for name in vars(kind)})
