import numpy as np
import pytest

from sdgad_core.events.layout import DAY, Layout
from sdgad_core.monitoring.drift import Reference
from sdgad_io.datasets.source import ArraySource
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.fitting.fit import fit


def test_a_feature_that_only_the_training_part_lacked_is_not_taken_to_be_always_there():
    layout, rows = Layout(("amount", "fee"), (), 2), np.arange(400)
    events = np.zeros(len(rows), layout.event)
    events["id"], events["time"], events["src"], events["dst"] = rows, rows * DAY, rows % 7, -1
    events["numeric"] = rows[:, None]
    events["numeric"][:100, 1] = np.nan
    mapping = InputMapping(numeric={name: name for name in layout.numeric})
    settings = TrainingSettings(split=(0.5, 0.25, 0.25), steps=2)
    source = ArraySource(layout, events, np.zeros(len(rows)))
    bundle = fit(source, mapping, settings, ScoringSettings(device="cpu"))
    reference = Reference.from_dict(bundle.manifest.reference)
    assert reference.shares.missing.tolist() == [0, 0]
    assert reference.usually_missing.tolist() == pytest.approx([0, 0.5])
