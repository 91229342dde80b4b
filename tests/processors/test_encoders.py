"""With each encoder, the stream gives the scores that a file gets."""

from dataclasses import replace
from random import Random

import pytest

from sdgad_core.events.layout import Layout
from sdgad_core.model.encoders import ENCODERS
from sdgad_core.scoring.scorer import Scorer
from tests.core.traffic import bundle_of, untrained
from tests.processors.driver import MAPPING, Driver, payments

LAYOUT = Layout(MAPPING.numeric, MAPPING.categorical, history=4)


def serving(bundle, records, history, **options):
    driver = Driver(history=history, **options)
    scorer = Scorer(bundle, replace(LAYOUT, history=history))
    driver.model = driver.model._replace(threshold=1.0, score=scorer.score)
    driver.produce(*records)
    driver.run(0.5)
    return driver


@pytest.mark.parametrize("encoder", ENCODERS)
def test_scores_depend_on_neither_partitions_batches_nor_the_stored_history(encoder):
    bundle, records = bundle_of(untrained(LAYOUT, encoder)), payments(120, Random(0))
    whole = serving(bundle, records, history=4, shape=(1, 1), batch_size=2048)
    pieces = serving(bundle, records, history=9, shape=(4, 3), batch_size=7)
    expected = dict(whole.backtest(records))
    tolerance = 1e-4 * (max(expected.values()) - min(expected.values()))
    assert tolerance > 0
    for driver in (whole, pieces):
        found = {score["id"]: score["score"] for score in driver.scores}
        assert found == pytest.approx(expected, rel=0, abs=min(tolerance, 1e-5))
