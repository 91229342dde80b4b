"""From a raw batch to named columns, and from those to what an encoder takes."""

import torch
from torch import Tensor, nn

from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import Layout
from sdgad_core.inputs import activity, counterparty
from sdgad_core.inputs.categorical import CategoricalInputs
from sdgad_core.inputs.clock import ClockInputs
from sdgad_core.inputs.history import History
from sdgad_core.inputs.numeric import NumericInputs
from sdgad_core.inputs.scaling import PIECES, Scaling
from sdgad_core.inputs.shapes import Columns, Inputs, Summary, Topology, Widths, join
from sdgad_core.inputs.tensors import Selection, TensorBatch

_SCALING_SAMPLE = 16_384
_BLOCK = 1024


class Preparation(nn.Module):
    """It has no parameters: `fit` fixes its constants before the network trains.

    With `detailed`, an encoder gets each past interaction as well as their summaries.
    """

    def __init__(self, layout: Layout, detailed: bool) -> None:
        super().__init__()
        self.layout = layout
        self.detailed = detailed
        self.clock = ClockInputs()
        self.numeric = NumericInputs(len(layout.numeric))
        self.categorical = CategoricalInputs(len(layout.categorical))

        blank = History(_blank(layout), layout.history)
        blocks = (*self._joined(blank), join(self.entries(blank), blank.present.shape))
        event, context, entries = (block.shape[-1] for block in blocks)
        self.widths = Widths(PIECES * event, PIECES * context, entries)
        self.event_scaling = Scaling(event)
        self.context_scaling = Scaling(context)

    def fit(self, batch: TensorBatch, anomalous: Tensor) -> None:
        self.clock.fit(batch.events.time)
        self.numeric.fit(batch.events.numeric)
        self.categorical.fit(batch.events.categorical, anomalous)

        # Anomalies are few, but they get an equal say in where each column ends and bends.
        classes = (mask.nonzero()[:, 0] for mask in (anomalous, ~anomalous))
        sample = torch.cat([_spaced(rows) for rows in classes if len(rows)])
        blocks = (batch[block] for block in torch.split(sample, _BLOCK))
        histories = (History(block, self.layout.history) for block in blocks)
        event, context = zip(*map(self._joined, histories), strict=True)
        self.event_scaling.fit(torch.cat(event, 1))
        self.context_scaling.fit(torch.cat(context, 1))

    def forward(self, batch: TensorBatch) -> Inputs:
        history = History(batch, self.layout.history)
        event, context = self._joined(history)
        peers, ages, present = history.past.peer, history.microseconds, history.present
        if self.detailed:
            entries = join(self.entries(history), present.shape).mul_(present[..., None])
        else:
            peers, ages, present = (tensor[:0].clone() for tensor in (peers, ages, present))
            entries = present.new_empty((*present.shape, self.widths.entries))
        topology = Topology(batch.events.id, batch.events.nodes, peers, ages, present)
        return Inputs(self.event_scaling(event), self.context_scaling(context), entries, topology)

    def summary(self, history: History) -> Summary:
        parts = [activity.summary(history), counterparty.summary(history), self.clock(history)]
        if self.layout.numeric:
            parts.append(self.numeric(history))
        if self.layout.categorical:
            parts.append(self.categorical(history))
        return Summary._make(
            {name: block for columns in kind for name, block in columns.items()}
            for kind in zip(*parts, strict=True)
        )

    def entries(self, history: History) -> Columns:
        columns = activity.entries(history) | counterparty.entries(history)
        if self.layout.numeric:
            columns |= self.numeric.entries(history)
        if self.layout.categorical:
            columns |= self.categorical.entries(history)
        return columns

    def _joined(self, history: History) -> tuple[Tensor, Tensor]:
        event, context = self.summary(history)
        return join(event, history.size.shape), join(context, history.size.shape)


def _blank(layout: Layout) -> TensorBatch:
    return Selection(layout, layout)(Batch.blank(layout, 1), torch.device("cpu"))


def _spaced(rows: Tensor) -> Tensor:
    """Always as many, so a few are repeated."""
    return rows[torch.arange(_SCALING_SAMPLE, device=rows.device) * len(rows) // _SCALING_SAMPLE]
