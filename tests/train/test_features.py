from dataclasses import replace

import numpy as np

from sdgad_core.events.layout import DST, SRC
from sdgad_core.inputs.preparation import Preparation
from sdgad_train.features import features_of
from tests.core.traffic import LAYOUT, batch_of, traffic


def test_no_column_is_lost_but_those_fitted_to_labels():
    """Other labels give the same table, and each column left out is 0 or is there already."""
    layout = replace(LAYOUT, entities=("device",))
    events, labels = traffic(600, layout)
    events["entities"][:, 0] = 100 + events["id"] % 9
    batch, tables = batch_of(events, layout), []
    for anomalous in labels == 1, events["categorical"][:, 0] == 1:
        classes = np.flatnonzero(~anomalous), np.flatnonzero(anomalous)
        preparation = Preparation.fit(layout, batch, *classes, label_delay=0)
        tables.append(np.concatenate(list(preparation.summaries(batch)), -1))
    shown = {(row, role) for _, row, role in features_of(preparation)}
    for row in np.concatenate(list(preparation.rows.values())):
        first, second = (table[row] for table in tables)
        assert np.allclose(first, second, atol=1e-5) == ((row, SRC) in shown)
        if (row, SRC) in shown and (row, DST) not in shown:
            assert not first[DST].any() or np.array_equal(first[SRC], first[DST])
