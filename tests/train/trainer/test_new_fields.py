import numpy as np

from sdgad_core.events.layout import Layout
from sdgad_io.archive.snapshot import Field
from sdgad_io.datasets.reports import Reported, reports_on
from sdgad_io.datasets.source import ArraySource
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_train.trainer.new_fields import WithoutFields


def test_a_field_leaves_the_events_the_reports_and_the_mapping():
    layout = Layout(("a", "b"), (), history=2, entities=("a", "c"))
    mapping = InputMapping(numeric={"a": "x", "b": "y"}, entities={"a": "z", "c": "w"})
    events = np.zeros(1, layout.event)
    events["numeric"], events["entities"] = (1, 2), (3, 4)
    reports = reports_on(layout, events, np.array([True]), np.array([5]))
    whole = Reported(ArraySource(layout, events, [1]), reports)
    source = WithoutFields(whole, mapping, [Field("entities", "a")])
    ((found, *_),) = source.chunks(9)
    assert source.mapping == InputMapping(numeric=mapping.numeric, entities={"c": "w"})
    assert source.layout.entities == ("c",)
    assert (found["numeric"].tolist(), found["entities"].tolist()) == ([[1, 2]], [[4]])
    assert (source.reports["entities"].tolist(), source.reports["due"].tolist()) == ([[4]], [5])
