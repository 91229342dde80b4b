"""A policy's decisions on a few payments."""

from dataclasses import replace

import numpy as np

from sdgad_core.events.layout import DAY
from sdgad_core.state import MemoryGraph
from sdgad_io.policies.decider import Decider
from sdgad_io.values import json_records
from sdgad_io.values.columns import layout_of, to_rows
from sdgad_schemas.settings.mapping import MappingSettings

FIELDS = {"numeric": ("amount",), "categorical": ("category",), "entities": ("card",)}


def decided(policy, *changes, **settings):
    """Each change is to a plain payment, and they are a second apart."""
    mapping = MappingSettings(**FIELDS | settings).resolve(None)
    plain = {"src": "ann", "dst": "shop", "amount": 5}
    records = [plain | {"time": 1_700_000_000 + n} | each for n, each in enumerate(changes)]
    decider = Decider(policy, mapping, layout := layout_of(mapping, 4, expiry=400 * DAY))
    layout = replace(layout, windows=decider.needs)
    rows, faults = to_rows(json_records.to_columns(records, mapping.fields), mapping, layout, str)
    assert not faults
    batch = MemoryGraph(layout).observe(rows.events)
    return decider.decide(batch, layout.windows, np.zeros(len(batch)), 0.9, lambda: rows)
