"""What the archive knows of each payment's fate: who flagged it, and whether it was stopped."""

import numpy as np
from msgspec.structs import replace
from numpy.testing import assert_array_equal
from prometheus_client import REGISTRY

from tests.io.archive.driver import MAPPING, ArchiveDriver, event
from tests.io.archive.test_repeats import alert


def test_the_field_can_be_given_to_an_archive_at_any_time(tmp_path):
    ArchiveDriver(tmp_path).events(event("a", 1, stopped=True))
    driver = ArchiveDriver(tmp_path, replace(MAPPING, declined="stopped"))
    before = REGISTRY.get_sample_value("sdgad_trainer_bad_own_labels_total")
    words = {"b": True, "c": "false", "d": None, "e": "maybe", "f": 0}
    events = (event(id_, day, stopped=words[id_]) for day, id_ in enumerate(words, 2))
    assert driver.events(*events, event("f", 7, stopped=1)) == []
    assert REGISTRY.get_sample_value("sdgad_trainer_bad_own_labels_total") == before + 1
    with driver.snapshot() as data:
        assert_array_equal(data.declined, [np.nan, 1, 0, np.nan, np.nan, 1])
    assert driver.standing(maturity_days=0) == "0-000-"


def test_a_payment_has_the_model_and_score_of_its_first_alert(driver):
    driver.events(*(event(id_, day) for day, id_ in enumerate("abcd")))
    with driver.snapshot() as data:
        assert [len(column) for column in data.flags] == [0, 0, 0]
    driver.alerts(alert("d", 4) | {"model": "later", "score": 0.5}, alert("z", 1))
    driver.alerts(alert("d", 3) | {"model": "v1", "score": 0.9}, alert("b", 1) | {"score": []})
    with driver.snapshot() as data:
        assert data.flags.positions.tolist() == [1, 3]
        assert data.flags.models.tolist() == ["", "v1"]
        assert_array_equal(data.flags.scores, [np.nan, 0.9])
