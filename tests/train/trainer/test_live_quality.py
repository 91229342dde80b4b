"""Which published alerts count toward live precision and recall."""

import numpy as np

from sdgad_core.events.layout import DAY, HOUR
from sdgad_train.trainer.live_quality import live_quality
from tests.train.trainer.snapshots import hourly


def test_live_quality_leaves_out_what_precedes_the_first_alert_and_what_is_too_young():
    labels = [1, 1, 1, 0, 0, 1, 1, np.nan, 1, 0, np.nan]
    alerts = [0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 1]
    data = hourly(labels, flagged=np.array(alerts, bool))

    def quality(data, span=DAY, maturity=4 * HOUR):
        return live_quality(data, np.zeros(len(data.labels), bool), span, maturity)

    assert (quality(data).precision.value, quality(data).recall.value) == (1 / 2, 1 / 3)
    assert quality(data, span=2 * HOUR).recall.value == 0
    assert quality(data, maturity=None).precision == (2 / 4, 3 / 4)
    assert quality(hourly(labels)) is None
    chargebacks = hourly([1, np.nan, 1], flagged=np.array([1, 1, 0], bool))
    assert "precision unknown (at least 50.0%), recall 50.0%" in str(
        quality(chargebacks, maturity=None)
    )
