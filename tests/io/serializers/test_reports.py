"""The records of `PREFIX.reports`."""

import json
from datetime import date

import numpy as np
import pytest

from sdgad_core.events.layout import DAY
from sdgad_io.kafka.records import Partition
from sdgad_io.serializers.reports import ReportDecoder, encode_reports
from sdgad_io.values.columns import ColumnReader, layout_of
from sdgad_io.values.hashing import Hashing, hash_entities
from sdgad_schemas.settings.inputs import InputSettings
from sdgad_schemas.settings.mapping import InputMapping


@pytest.mark.parametrize("name", ["card", "payment.card.token"])
def test_an_entity_of_any_name_comes_back_as_it_was_sent(name):
    mapping = InputMapping(entities={name: "payment.card.token"})
    layout = layout_of(mapping, 1)
    decoder = ReportDecoder(mapping, layout, InputSettings(), Hashing.JOINED)

    def decode(value):
        return decoder.decode(Partition("reports", 0), [0], [value], np.array([9000])).named

    report = {"id": "t1", "src": "a", "entities": {name: "tok"}, "time": 5, "label": 1}
    named = decode(json.dumps(report).encode())
    assert named.reports["entities"].tolist() == [hash_entities(name, ["tok"]).tolist()]
    ((_, again),) = encode_reports(named, layout)
    assert decode(again).reports.tobytes() == named.reports.tobytes()


def test_a_label_with_a_date_alone_is_known_at_the_end_of_that_day():
    dates = ["1970-01-02", "2 Jan 1970", date(1970, 1, 2)]
    moments = ["1970-01-02T00:00:00Z", "86400", 86_400.0]
    times = ColumnReader({"at": dates + moments}).label_times("at", "s", filler=0)
    assert times.tolist() == [2 * DAY - 1] * 3 + [DAY] * 3
