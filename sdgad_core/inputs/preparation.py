"""From a batch to every family's columns, and from those to what one model's encoder takes."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sdgad_core.errors import ModelError
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import ENDPOINTS, Layout
from sdgad_core.inputs import activity, categorical, clock, counterparty, entities, numeric, reports
from sdgad_core.inputs.fitted import Fitted, InputColumns, Weights
from sdgad_core.inputs.histories import EventBlock, Places, Singles
from sdgad_core.inputs.scaling import PIECES, Scaling

FAMILIES = (
    *(activity.FAMILY, counterparty.FAMILY, clock.FAMILY, numeric.FAMILY, categorical.FAMILY),
    *(entities.FAMILY, reports.FAMILY, reports.OF_NUMBERS, reports.OF_ENTITIES),
)

_BLOCK = 496  # events; at a power of two, all of an event's columns would share one cache set
_SCALING_SAMPLE, _SCALING_PART = 16_384, 1024  # events of each class, and at a time

Array = TypeVar("Array")
Rows = NDArray[np.intp]


class Inputs(NamedTuple, Generic[Array]):
    """What an encoder takes: NumPy's arrays on the host, and then tensors on its device.

    The columns are finite and bounded. L is 0 for an encoder that reads only the summaries.
    """

    event: Array  # [Widths.event, roles, N]
    context: Array  # [Widths.context, roles, N]
    entries: Array  # [Widths.entries, L, roles, N], newest last, zero where there is no entry
    # Who and when, unscaled, for encoders that make their own inputs of them.
    id: Array  # [N]: the hash of the event's id
    nodes: Array  # [roles, N]
    peers: Array  # [L, roles, N], arbitrary where there is no entry
    ages: Array  # [L, roles, N], in microseconds before the event; likewise
    present: Array  # [L, roles, N], 1 or 0


class Widths(NamedTuple):
    event: int
    context: int
    entries: int


class Preparation:
    """One model's inputs, for batches of the `stored` layout, which may hold more than it uses."""

    def __init__(
        self, layout: Layout, columns: InputColumns, fitted: Fitted, stored: Layout
    ) -> None:
        self.layout, self.columns, self.fitted, self.stored = layout, columns, fitted, stored
        self.widths = Widths(
            PIECES * len(columns.event), PIECES * len(columns.context), len(columns.entries)
        )
        self.scalings: dict[str, Scaling] = {}  # of the event's columns, and of the context's
        self._places = Places(*stored.places_of(layout), stored.roles_of(layout))

        read = {*columns.event, *columns.context}
        named = [(each, each.columns(each.event + each.context, layout)) for each in FAMILIES]
        self._families = [family for family, names in named if read.intersection(names)]
        summaries = [names for _, names in named if read.intersection(names)]
        entries = [family.columns(family.entries, layout) for family in FAMILIES]
        self._spans = list(pairwise(accumulate(map(len, summaries), initial=0)))
        # Where the model's columns are among all that those families compute.
        self.rows = {
            kind: _pick(getattr(columns, kind), summaries) for kind in ("event", "context")
        }
        self._entry_rows = _pick(columns.entries, entries)

    @property
    def reads_reports(self) -> bool:
        return any(family.reads_reports for family in self._families)

    @classmethod
    def fit(
        cls,
        layout: Layout,
        batch: Batch,
        normal: Rows,
        anomalous: Rows,
        with_entries: bool = False,
        label_delay: int | None = None,
    ) -> "Preparation":
        """On these rows of the batch, with every column. Those of reports need a `label_delay`."""
        events = batch.events.take(np.append(normal, anomalous))
        fitted = Fitted(
            clock.fit(events["time"]),
            *numeric.fit(events["numeric"].T),
            *categorical.fit(events["categorical"].T, np.arange(len(events)) >= len(normal)),
            numeric.tails(events["numeric"][: len(normal)].T),
            np.array([label_delay or 0]),
        )
        columns = _all_columns(layout, with_entries, label_delay is not None)
        self = cls(layout, columns, fitted, layout)

        # Anomalies are few, but they get an equal say in where each column ends and bends.
        spaced = np.arange(_SCALING_SAMPLE)
        classes = [
            rows[spaced * len(rows) // len(spaced)] for rows in (anomalous, normal) if len(rows)
        ]
        parts = (batch[rows] for rows in np.concatenate(classes).reshape(-1, _SCALING_PART))
        summary = np.concatenate([block for part in parts for block in self.summaries(part)], -1)
        self.scalings = {kind: Scaling.fit(summary[rows]) for kind, rows in self.rows.items()}
        return self

    @classmethod
    def of(
        cls, weights: Weights, layout: Layout, columns: InputColumns, stored: Layout
    ) -> "Preparation":
        """Raises `KeyError` or `ValueError` for weights that are not those of these columns."""
        self = cls(layout, columns, Fitted.of(weights, layout), stored)
        for kind, rows in self.rows.items():
            scaling = Scaling._make(weights[name] for name in _scaling_names(kind))
            shapes = [(n, len(rows), ENDPOINTS, 1) for n in (PIECES + 1, PIECES, PIECES)]
            if [array.shape for array in scaling] != shapes:
                raise ValueError(f"The {kind}'s scaling is not that of these columns.")
            self.scalings[kind] = scaling
        return self

    def weights(self) -> Weights:
        found = dict(self.fitted.weights())
        for kind, scaling in self.scalings.items():
            found.update(zip(_scaling_names(kind), scaling, strict=True))
        return found

    def __call__(self, batch: Batch) -> Inputs[NDArray[Any]]:
        return next(self.in_blocks(batch, len(batch)))

    def in_blocks(self, batch: Batch, size: int) -> Iterator[Inputs[NDArray[Any]]]:
        for block in EventBlock.split(batch, size, self.layout.history, self._places):
            summary = self._summarise(block)
            event, context = (self.scalings[kind](summary[at]) for kind, at in self.rows.items())
            entries, *past = self._entries(block)
            yield Inputs(event, context, entries, block.events["id"].copy(), block.nodes, *past)

    def summaries(self, batch: Batch) -> Iterator[Singles]:
        """Unscaled, and in blocks that stay in the processor's cache. `rows` picks from each."""
        blocks = EventBlock.split(batch, _BLOCK, self.layout.history, self._places)
        return map(self._summarise, blocks)

    def _summarise(self, block: EventBlock) -> Singles:
        summary = np.zeros((self._spans[-1][1], *block.nodes.shape), np.float32)
        for family, (start, stop) in zip(self._families, self._spans, strict=True):
            family.summarise(block, self.fitted, summary[start:stop])
        return summary

    def _entries(self, block: EventBlock) -> tuple[Any, ...]:
        """The entries' columns, peers, ages and presence."""
        if not self.columns.entries:
            none = np.empty((0, *block.nodes.shape), np.float32)
            return none.reshape(0, *none.shape), none, none, none
        present = block.present.astype(np.float32)
        computed = (get(block, self.fitted) for each in FAMILIES for get in each.entries.values())
        columns = np.concatenate([x.reshape(-1, *present.shape) for x in computed], dtype="f4")
        entries = columns[self._entry_rows] * present
        return entries, block.past(block.entries.peer), block.ages, present


def _all_columns(layout: Layout, with_entries: bool, with_reports: bool) -> InputColumns:
    """What a new model reads."""

    def of(kind: str) -> tuple[str, ...]:
        return tuple(
            name
            for family in FAMILIES
            if with_reports or not family.reads_reports
            for name in family.columns(getattr(family, kind), layout)
            if family.min_history.get(name, 1) <= layout.history
        )

    return InputColumns(of("event"), of("context"), of("entries") if with_entries else ())


def _pick(wanted: Iterable[str], by_family: list[list[str]]) -> Rows:
    rows = {name: row for row, name in enumerate(name for names in by_family for name in names)}
    try:
        return np.array([rows[name] for name in wanted], np.intp)
    except KeyError as unknown:
        raise ModelError(
            f"The model reads the input column {unknown}, which this version of sdgad does not "
            "compute. Upgrade sdgad, or train the model again."
        ) from None


def _scaling_names(kind: str) -> list[str]:
    return [f"preparation.{kind}_scaling.{name}" for name in Scaling._fields]
