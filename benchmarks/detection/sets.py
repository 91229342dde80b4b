"""The public data sets, and how each is read. docs/design/detection.md says where to get them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_io.datasets.source import ArraySource, EventChunk
from sdgad_io.files.event_file import EventFile
from sdgad_io.files.formats.arrow_tables import InMemory
from sdgad_io.files.formats.catalog import Origin
from sdgad_io.values.columns import layout_of
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_train.synthetic.injection import inject
from sdgad_train.synthetic.simulator import Mix, simulate

SPLIT = (0.4, 0.2, 0.4)
HISTORY = 32


class DataSet(NamedTuple):
    file: str | None  # or else it is simulated, anew for each seed
    mapping: InputMapping
    injected: bool = False
    settings: FileSettings = FileSettings()


SETS = {
    "mooc": DataSet(
        "mooc.csv.gz",
        InputMapping(src="u", dst="i", time="ts", numeric={f"f{n}": f"f{n}" for n in range(4)}),
    ),
    "wikipedia": DataSet("wikipedia.csv.gz", InputMapping(src="u", dst="i", time="ts")),
    "uci": DataSet(
        "uci.txt.gz",
        InputMapping(),
        injected=True,
        settings=FileSettings(columns=("src", "dst", "time"), delimiter=" "),
    ),
    "enron": DataSet("enron.csv.gz", InputMapping(src="u", dst="i", time="ts"), injected=True),
    "bitcoin_otc": DataSet(
        "bitcoin_otc.csv.gz",
        InputMapping(src="rater", dst="ratee", label="distrust", label_delay="1d"),
    ),
    "banksim": DataSet(
        "banksim.csv.gz",
        InputMapping(
            src="customer",
            dst="merchant",
            time="step",
            time_unit="d",
            label="fraud",
            label_delay="7d",
            numeric={"amount": "amount"},
            categorical={"category": "category"},
        ),
    ),
    "handbook": DataSet(
        "handbook.csv.gz",
        InputMapping(
            src="customer",
            dst="terminal",
            bipartite=True,
            label="fraud",
            label_delay="7d",
            numeric={"amount": "amount"},
        ),
    ),
    "cloudwalk": DataSet(
        "cloudwalk.csv.gz",
        InputMapping(
            id="transaction_id",
            src="user_id",
            dst="merchant_id",
            bipartite=True,
            time="transaction_date",
            label="has_cbk",
            label_delay="1d",
            numeric={"amount": "transaction_amount"},
            entities={"card": "card_number", "device": "device_id"},
        ),
    ),
    "takeovers": DataSet(
        None,
        InputMapping(
            numeric={"amount": "amount"},
            categorical={"category": "category"},
            entities={"device": "device"},
        ),
    ),
}
_TAKEOVERS, _TAKEOVER_EVENTS = Mix(account_fraud=0, device_farms=0.015), 100_000


def load(
    name: str, folder: Path | str, seed: int, history: int = HISTORY
) -> tuple[ArraySource, InputMapping, NDArray[np.str_] | None]:
    """The events, their mapping and, where anomalies are injected by `seed`, their types.

    The events are in time order, and so are the types, in which a real event has "".
    """
    mapping = SETS[name].mapping
    layout = layout_of(mapping, history)
    events, labels, *_ = _read(name, Path(folder), 0 if SETS[name].file else seed)
    if not SETS[name].injected:
        return ArraySource(layout, events, labels), mapping, None

    injection = inject(events, SPLIT, seed=seed)
    copies = events[injection.originals]
    copies["dst"], copies["time"] = events["dst"][injection.donors], injection.times
    copies["id"] = np.random.default_rng([seed, 1]).integers(-(2**63), 2**63, len(copies))
    types = np.concatenate([np.full(len(events), ""), injection.types])
    events = np.concatenate([events, copies])
    order = np.lexsort((events["id"], events["time"]))
    return ArraySource(layout, events[order], types[order] != ""), mapping, types[order]


@cache
def _read(name: str, folder: Path, seed: int) -> EventChunk:
    file, mapping, _, settings = SETS[name]
    origin: Origin = (
        folder / file
        if file
        else InMemory(name, simulate(_TAKEOVER_EVENTS, seed=seed, mix=_TAKEOVERS))
    )
    with EventFile(origin, mapping, layout_of(mapping, HISTORY), settings) as source:
        return next(source.chunks(len(source)))
